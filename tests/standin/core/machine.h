// The state of the simulated machine. Everything here is guarded by machine_mutex().
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "core/control.h"
#include "core/image.h"
#include "core/registry.h"
#include "core/storage.h"

namespace standin {

struct Capture;
struct Context;
struct Stream;

struct Device {
  int ordinal;
  Context* primary;
  int primary_retains = 0;
  uint64_t allocated_bytes = 0;
  Error fault = Error::kNone;
};

struct Context {
  Handle handle;
  Device* device;
  bool active = false;
  std::set<const Context*> peers{};
  // Includes destroyed streams that still have work.
  std::list<std::shared_ptr<Stream>> streams{};
  std::shared_ptr<Stream> legacy{};
  std::map<std::thread::id, std::shared_ptr<Stream>> per_thread{};
};

// The moment at which a stream has run its first `count` pieces of work.
struct Point {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

struct Record {
  StandinWork work{};
  std::string kernel;
  std::vector<uint64_t> arguments;
};

struct Work {
  std::function<void()> run;
  std::vector<Point> after;
  // Memory and modules in use. Sharing them is what marks them as needed.
  std::vector<std::shared_ptr<const void>> needs;
  std::shared_ptr<const Record> record;
  double microseconds = 0;
  bool from_graph = false;
};

// For each stream of a capture, how many of its nodes come before some point.
using Frontier = std::map<Handle, uint64_t>;

struct Stream {
  Handle handle = 0;
  Context* context = nullptr;
  bool blocking = true;  // Ordered with the legacy stream.
  bool destroyed = false;
  std::deque<Work> queue;
  uint64_t completed = 0;
  std::vector<Point> polled;  // What the last query found unfinished.
  double clock_microseconds = 0;
  std::shared_ptr<Capture> capture;
  Frontier frontier;

  uint64_t submitted() const { return completed + queue.size(); }
};

struct Event {
  Context* context = nullptr;
  bool timed = true;
  bool polled = false;
  Point point;
  std::shared_ptr<double> microseconds;
  std::weak_ptr<Capture> capture;
  std::optional<Frontier> frontier;  // Set when last recorded in a capture.
};

enum class CaptureMode { kGlobal, kThreadLocal, kRelaxed };

struct Capture {
  CaptureMode mode;
  std::thread::id thread;
  std::vector<std::shared_ptr<Stream>> streams;  // The origin comes first.
  std::vector<Work> nodes{};
  bool invalidated = false;
};

struct Graph {
  Context* context;
  std::vector<Work> nodes;
  Point last_launch{};
};

struct Module {
  Context* context;
  Image image;
  std::map<std::string, Handle> functions{};
  std::map<std::string, uint64_t> variables{};  // The addresses of those that were asked for.
};

constexpr uint64_t kDefaultSharedBytes = 48 * 1024;

struct Function {
  std::string name;
  std::vector<uint32_t> parameter_sizes;
  Handle module = 0;  // Zero if the runtime library owns the code.
  uint64_t max_shared_bytes = kDefaultSharedBytes;
};

// The last two belong to another process and to a module, and so cannot be freed.
enum class MemoryKind { kDevice, kStreamOrdered, kPinned, kImported, kVariable };

struct Allocation {
  Context* context;
  MemoryKind kind;
  uint64_t address;
  uint64_t bytes;
  std::unique_ptr<Storage> storage;
  bool free_queued = false;
};

struct Machine {
  std::deque<Device> devices;
  std::map<Handle, Context> contexts;
  std::map<uint64_t, std::shared_ptr<Allocation>> allocations;
  Registry<Stream> streams{"stream"};
  Registry<Event> events{"event"};
  Registry<Module> modules{"module"};
  Registry<Function> functions{"function"};
  Registry<Graph> graphs{"graph"};
  Registry<Graph> graph_execs{"executable graph"};
  std::set<std::shared_ptr<Capture>> captures;

  std::set<Handle> held;
  std::condition_variable_any unblocked;
  uint64_t blocked_waits = 0;
  std::deque<Record> log;
  std::vector<std::string> violations;
};

Machine& machine();

}  // namespace standin
