#include "core/stream.h"

#include <algorithm>

#include "core/calls.h"
#include "core/context.h"
#include "core/graph.h"

namespace standin {
namespace {

// Bounds on memory for programs that never wait, or never read the log.
constexpr size_t kMaxQueuedWork = 1 << 16;
constexpr size_t kMaxLogEntries = 1 << 14;

void log_work(const Stream& stream, const Work& work) {
  auto& log = machine().log;
  if (log.size() == kMaxLogEntries) log.pop_front();
  StandinWork& entry = log.emplace_back(*work.record).work;
  entry.device = stream.context->device->ordinal;
  entry.stream = stream.handle;
  entry.from_graph = work.from_graph;
}

void run_next(Stream& stream) {
  const Work work = std::move(stream.queue.front());
  stream.queue.pop_front();
  ++stream.completed;
  for (const Point& point : work.after) {
    stream.clock_microseconds =
        std::max(stream.clock_microseconds, point.stream->clock_microseconds);
  }
  stream.clock_microseconds += work.microseconds;
  if (work.run) work.run();
  if (work.record) log_work(stream, work);
}

// The legacy stream and a context's blocking streams wait for each other.
void order_with_legacy(const Stream& stream, Work& work) {
  const auto follow = [&](const StreamPtr& other) {
    if (other.get() != &stream && !other->queue.empty()) work.after.push_back(tail(other));
  };
  if (stream.handle != kLegacyStream) {
    if (stream.blocking) follow(stream.context->legacy);
    return;
  }
  for (const StreamPtr& other : stream.context->streams) {
    if (!other->blocking) continue;
    forbid_in_capture(*other, Error::kCaptureImplicit,
                      "the legacy stream is used while a blocking stream is being captured");
    follow(other);
  }
}

// What a host-side wait on `stream` has to see finished.
std::vector<Point> host_visible_work(const StreamPtr& stream) {
  forbid_in_capture(*stream, Error::kCaptureUnsupported, "a stream in capture cannot be awaited");
  Work barrier;
  if (stream->handle == kLegacyStream) order_with_legacy(*stream, barrier);
  barrier.after.push_back(tail(stream));
  return barrier.after;
}

}  // namespace

StreamPtr add_stream(Context& context, bool blocking) {
  context.streams.remove_if([](const StreamPtr& s) { return s->destroyed && s->queue.empty(); });
  const StreamPtr& stream = context.streams.emplace_back(std::make_shared<Stream>());
  stream->context = &context;
  stream->blocking = blocking;
  return stream;
}

Handle create_stream(bool blocking) {
  const StreamPtr stream = add_stream(current_context(), blocking);
  return stream->handle = machine().streams.add(stream);
}

void destroy_stream(Handle handle) {
  require(handle > kPerThreadStream, Error::kInvalidHandle, "default streams cannot be destroyed");
  const StreamPtr stream = stream_at(handle);
  if (stream->capture) {
    violation("stream " + hex(handle) + " is destroyed while it is being captured");
    close_capture(stream->capture);
  }
  stream->destroyed = true;
  stream->polled.clear();
  machine().streams.remove(handle);
}

StreamPtr stream_at(Handle handle) {
  Context& context = current_context();
  if (handle <= kLegacyStream) return context.legacy;
  if (handle == kPerThreadStream) {
    StreamPtr& stream = context.per_thread[std::this_thread::get_id()];
    if (!stream) stream = add_stream(context, true);
    stream->handle = kPerThreadStream;
    return stream;
  }
  const StreamPtr& stream = machine().streams.at(handle);
  usable(*stream->context);
  return stream;
}

StreamPtr current_stream_at(Handle handle) {
  StreamPtr stream = stream_at(handle);
  require_current(*stream->context);
  return stream;
}

void submit(const StreamPtr& stream, Work work) {
  if (stream->capture) return capture_work(*stream, std::move(work));
  order_with_legacy(*stream, work);
  stream->queue.push_back(std::move(work));
  if (stream->queue.size() > kMaxQueuedWork) advance({stream, stream->completed + 1});
}

// Work depends only on earlier work, so this recurses at most once for each stream.
bool advance(const Point& point) {
  while (!reached(point)) {
    Stream& stream = *point.stream;
    const std::vector<Point>& after = stream.queue.front().after;
    if (machine().held.count(stream.handle) != 0) return false;
    if (!std::all_of(after.begin(), after.end(), advance)) return false;
    run_next(stream);
  }
  return true;
}

void wait(Point point) {
  Machine& all = machine();
  while (!advance(point)) {
    ++all.blocked_waits;
    all.unblocked.wait(machine_mutex());
    --all.blocked_waits;
  }
  if (point.stream) usable(*point.stream->context);
}

void synchronize_stream(const StreamPtr& stream) {
  for (const Point& point : host_visible_work(stream)) wait(point);
}

// A poll runs only the work that an earlier poll has already reported as not ready.
Error query_stream(const StreamPtr& stream) {
  for (const Point& point : stream->polled) advance(point);
  stream->polled = host_visible_work(stream);
  if (!std::all_of(stream->polled.begin(), stream->polled.end(), reached)) return Error::kNotReady;
  stream->polled.clear();
  return Error::kNone;
}

void drain_context(Context& context) {
  std::vector<Point> tails;
  for (const StreamPtr& stream : context.streams) tails.push_back(tail(stream));
  for (const Point& point : tails) wait(point);
}

void synchronize_context(Context& context) {
  for (const StreamPtr& stream : context.streams) {
    forbid_in_capture(*stream, Error::kCaptureUnsupported,
                      "a context cannot be awaited while one of its streams is being captured");
  }
  drain_context(context);
}

}  // namespace standin
