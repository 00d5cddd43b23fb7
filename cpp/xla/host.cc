// XLA's Host platform. Its streams are synchronous, and it has no kernels, command buffers, clock
// or math. Those come from the host's immediate stream, which also runs on the calling thread.
#include <cstdint>
#include <cstring>

#include "core/dynamic_library.h"
#include "host/stream.h"
#include "xla/upstream.h"

namespace gpubridge::xla_platform {
namespace {

constexpr const char* kName = "xla-host";
constexpr size_t kAlignment = 256;

// It registers the platform as it loads, which takes long, so only those who use it pay.
const core::DynamicLibrary& host_library() {
  static const auto* const library = [] {
    const std::string framework = framework_path();
    return new core::DynamicLibrary(
        framework.substr(0, framework.rfind('/') + 1) + "libtensorflow_cc.so.2",
        "xla-host needs this file of TensorFlow's wheel beside libtensorflow_framework.so.2");
  }();
  return *library;
}

struct Event final : host_platform::Event {
  using host_platform::Event::Event;

  bool is_complete() const override {
    return upstream->PollForStatus() == se::Event::Status::kComplete &&
           host_platform::Event::is_complete();
  }

  std::unique_ptr<se::Event> upstream;
};

class Stream final : public host_platform::Stream {
 public:
  Stream(const host_platform::Stream& immediate, std::unique_ptr<se::Stream> upstream)
      : host_platform::Stream(immediate), upstream_(std::move(upstream)) {}

  static se::Stream& lend(const core::Stream& stream) {
    const auto& self = static_cast<const Stream&>(stream);
    if (self.is_capturing()) {
      throw Error(GPUBRIDGE_NOT_CAPTURABLE,
                  "XLA's Host stream runs its work at once, so a graph cannot hold it");
    }
    return *self.upstream_;
  }

  void record(core::Event& event) const override {
    // XLA aborts if a Host event is recorded twice.
    auto& own = static_cast<Event&>(event).upstream;
    own = check(upstream_->parent()->CreateEvent());
    check(upstream_->RecordEvent(own.get()));
    host_platform::Stream::record(event);
  }

  void wait(const core::Event& event) const override {
    if (const auto* own = dynamic_cast<const Event*>(&event)) {
      check(upstream_->WaitFor(own->upstream.get()));
    }
    host_platform::Stream::wait(event);
  }

  void synchronize() const override {
    check(upstream_->BlockHostUntilDone());
    host_platform::Stream::synchronize();
  }

  void copy(core::Address to, core::Address from, size_t bytes) const override {
    submit([upstream = upstream_, to, from, bytes] {
      se::DeviceAddressBase target = at(to, bytes);
      check(upstream->Memcpy(&target, at(from, bytes), bytes));
    });
  }

  void fill(core::Address to, uint32_t pattern, size_t width, size_t count) const override {
    // The Host's Memset32 repeats only the pattern's low byte.
    if (pattern != 0) return host_platform::Stream::fill(to, pattern, width, count);
    submit([upstream = upstream_, to, bytes = width * count] {
      se::DeviceAddressBase target = at(to, bytes);
      check(upstream->MemZero(&target, bytes));
    });
  }

 private:
  // Shared with the graphs that it was captured into.
  std::shared_ptr<se::Stream> upstream_;
};

class Executor final : public core::Executor {
 public:
  Executor(std::unique_ptr<core::Executor> host, se::StreamExecutor& upstream)
      : host_(std::move(host)), upstream_(upstream) {}

  size_t native() const override { return 0; }

  std::unique_ptr<core::Stream> create_stream(core::Priority priority, bool) const override {
    const auto immediate = host_->create_stream(priority, true);
    return std::make_unique<Stream>(static_cast<const host_platform::Stream&>(*immediate),
                                    check(upstream_.CreateStream(upstream_priority(priority))));
  }

  std::unique_ptr<core::Event> create_event(bool timed) const override {
    const auto event = host_->create_event(timed);
    return std::make_unique<Event>(static_cast<const host_platform::Event&>(*event).fault);
  }

  std::unique_ptr<core::Module> load_module(rust::Slice<const uint8_t> image) const override {
    return host_->load_module(image);
  }

  // XLA aligns to 64 bytes, so this takes more, and notes the true start just below the result.
  core::Address allocate(core::MemoryKind, size_t bytes) const override {
    void* start = bytes <= PTRDIFF_MAX ? upstream_.Allocate(bytes + kAlignment).opaque() : nullptr;
    if (!start) throw std::bad_alloc();
    const core::Address aligned = (reinterpret_cast<core::Address>(start) | (kAlignment - 1)) + 1;
    std::memcpy(reinterpret_cast<void**>(aligned) - 1, &start, sizeof start);
    return aligned;
  }

  void deallocate(core::MemoryKind, core::Address memory, size_t bytes) const override {
    se::DeviceAddressBase whole(reinterpret_cast<void**>(memory)[-1], bytes + kAlignment);
    upstream_.Deallocate(&whole);
  }

  // XLA's own figures for the Host take no account of a container's limit.
  size_t free_memory() const override { return host_->free_memory(); }

  bool enable_peer_access(const core::Executor&) const override { return true; }

 private:
  std::unique_ptr<core::Executor> host_;
  se::StreamExecutor& upstream_;
};

class Platform final : public core::Platform {
 public:
  rust::Str code_platform() const override { return "host"; }

  uint32_t device_count() const override {
    host_library();
    return host().device_count();
  }

  core::DeviceDescription describe(uint32_t ordinal) const override {
    core::DeviceDescription description = host().describe(ordinal);
    description.is_synchronous = true;
    return description;
  }

  std::unique_ptr<core::Executor> open(uint32_t ordinal) const override {
    return std::make_unique<Executor>(host().open(ordinal), upstream_executor("Host", ordinal));
  }

 private:
  const core::Platform& host() const { return *core::find_platform(code_platform()); }
};

core::LoadedLibrary probe_host_library() {
  return {rust::String::lossy(host_library().path()), GPUBRIDGE_TENSORFLOW_VERSION};
}

[[maybe_unused]] const bool registered =
    core::register_platform(kName, new Platform) &&
    core::register_plugin(kName, kStreamPlugin, core::make_plugin<StreamLender<Stream::lend>>) &&
    core::register_library(kName, "tensorflow_framework", probe_framework) &&
    core::register_library(kName, "tensorflow_cc", probe_host_library);

}  // namespace
}  // namespace gpubridge::xla_platform
