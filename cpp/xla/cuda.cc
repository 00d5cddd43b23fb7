// XLA leaves its context current after each call, so every call is made inside an Activation.
#include "xla/cuda.h"

#include <algorithm>
#include <future>
#include <string_view>

#include "absl/strings/match.h"
#include "gpu/module.h"
#include "xla/stream_executor/cuda/cuda_event.h"
#include "xla/stream_executor/cuda/cuda_kernel.h"

namespace gpubridge::xla_platform {
namespace {

gpu::StreamHandle handle_of(const se::Stream& stream) {
  return static_cast<gpu::StreamHandle>(stream.platform_specific_handle().stream);
}

[[noreturn]] void refuse_foreign_stream() {
  throw Error(GPUBRIDGE_UNSUPPORTED,
              "XLA cannot work on stream 0 or on another library's stream; use a `cuda` device");
}

// For destructors. Once the driver has shut down, there is nothing left to destroy.
template <class Work>
void clean_up(const core::Executor& executor, Work&& work) noexcept {
  try {
    const core::Activation activation(executor);
    work();
  } catch (const std::exception&) {
  }
}

class Event final : public gpu::Event {
 public:
  Event(const Executor& executor, se::gpu::CudaEvent event)
      : gpu::Event(executor, event.GetHandle()),
        upstream(std::make_unique<se::gpu::CudaEvent>(std::move(event))) {}
  ~Event() override {
    clean_up(executor_, [this] { upstream.reset(); });
    static_cast<void>(upstream.release());
  }

  bool is_complete() const override {
    const core::Activation activation(executor_);
    const se::Event::Status status = upstream->PollForStatus();
    // XLA does not say what the error was.
    if (status == se::Event::Status::kError) return gpu::Event::is_complete();
    return status == se::Event::Status::kComplete;
  }

  std::unique_ptr<se::Event> upstream;
};

// XLA knows a module by the address of its image, which therefore outlives all that uses it.
using Image = std::shared_ptr<const std::string>;

struct Kernel final : gpu::Kernel {
  Image image;
  std::unique_ptr<se::Kernel> upstream;
};

class Module final : public core::Module {
 public:
  Module(const Executor& executor, rust::Slice<const uint8_t> image)
      : executor_(executor), image_(std::make_shared<std::string>(image.begin(), image.end())) {
    if (image.empty() || image[0] == 0) {
      throw Error(GPUBRIDGE_INVALID_ARGUMENT, "the image is not a fatbin, a cubin or PTX");
    }
    se::MultiModuleLoaderSpec spec;
    is_binary() ? spec.AddCudaCubinInMemory(bytes()) : spec.AddCudaPtxInMemory(image_->c_str());
    const core::Activation activation(executor_);
    handle_ = check(executor_.upstream().LoadModule(spec));
  }
  ~Module() override {
    clean_up(executor_, [this] { executor_.upstream().UnloadModule(handle_); });
  }

  std::unique_ptr<core::Kernel> kernel(rust::Str name) const override {
    using Spec = se::KernelLoaderSpec;
    // The count of parameters matters only to XLA's packing of arguments, which is not used.
    const Spec spec = is_binary() ? Spec::CreateCudaCubinInMemorySpec(bytes(), std::string(name), 0)
                                  : Spec::CreateCudaPtxInMemorySpec(*image_, std::string(name), 0);
    const core::Activation activation(executor_);
    auto kernel = std::make_unique<Kernel>();
    kernel->image = image_;
    kernel->upstream = check(executor_.upstream().LoadKernel(spec));
    kernel->handle = static_cast<se::gpu::CudaKernel&>(*kernel->upstream).gpu_function();
    return kernel;
  }

  core::Address variable(rust::Str name) const override {
    const core::Activation activation(executor_);
    auto symbol = executor_.upstream().GetSymbol(std::string(name), handle_);
    if (absl::StrContains(symbol.status().message(), "CUDA_ERROR_NOT_FOUND")) return 0;
    return reinterpret_cast<core::Address>(check(std::move(symbol)).opaque());
  }

 private:
  bool is_binary() const {
    const std::string_view magic = std::string_view(*image_).substr(0, 4);
    return magic == "\177ELF" || magic == "\x50\xed\x55\xba";
  }
  absl::Span<const uint8_t> bytes() const {
    return {reinterpret_cast<const uint8_t*>(image_->data()), image_->size()};
  }

  const Executor& executor_;
  const Image image_;
  se::ModuleHandle handle_;
};

struct CommandBuffer final : core::CommandBuffer {
  // Null if nothing was captured.
  std::unique_ptr<se::CommandBuffer> upstream;
};

// Stream 0, or another library's. XLA cannot wrap one, so it serves ops, copies and waits only.
struct ForeignStream final : gpu::Stream {
  using gpu::Stream::Stream;
  void replay(const core::CommandBuffer&) const override { refuse_foreign_stream(); }
};

// CommandBuffer::Trace is private, and its public wrapper is only in the 1 GB library that this
// platform does without. An explicit instantiation may name a private member.
using TraceMethod = absl::Status (se::CommandBuffer::*)(se::Stream*,
                                                        absl::AnyInvocable<absl::Status()>);
TraceMethod trace_method();
template <TraceMethod kMethod>
struct TraceAccess {
  friend TraceMethod trace_method() { return kMethod; }
};
template struct TraceAccess<&se::CommandBuffer::Trace>;

}  // namespace

// XLA captures for the length of a callback, and forbids that thread to allocate meanwhile. So a
// thread of its own sits in the callback while the caller's queues the work.
class Stream::Trace {
 public:
  Trace(const Executor& executor, se::Stream& stream)
      : commands_(
            check(executor.upstream().CreateCommandBuffer(se::CommandBuffer::Mode::kPrimary))) {
    std::promise<bool> begun;
    std::future<bool> has_begun = begun.get_future();
    traced_ = std::async(std::launch::async, [&, begun = std::move(begun)]() mutable {
      const core::Activation activation(executor);
      bool was_called = false;
      absl::Status status = (*commands_.*trace_method())(&stream, [&] {
        begun.set_value(was_called = true);
        has_ended_.wait();
        return absl::OkStatus();
      });
      if (!was_called) begun.set_value(false);
      return status;
    });
    if (!has_begun.get()) check(traced_.get());
  }

  std::unique_ptr<se::CommandBuffer> end() {
    ended_.set_value();
    const absl::Status status = traced_.get();
    if (absl::StartsWith(status.message(), "Traced CUDA graph is empty")) return nullptr;
    if (absl::StrContains(status.message(), "CUDA_ERROR_STREAM_CAPTURE")) {
      throw Error(GPUBRIDGE_NOT_CAPTURABLE, "XLA: " + std::string(status.message()));
    }
    check(status);
    check(commands_->Finalize());
    return std::move(commands_);
  }

 private:
  std::unique_ptr<se::CommandBuffer> commands_;
  std::future<void> has_ended_;
  // Destroyed in turn: a broken promise ends the callback, and then the thread is joined.
  std::future<absl::Status> traced_;
  std::promise<void> ended_ = [this] {
    std::promise<void> ended;
    has_ended_ = ended.get_future();
    return ended;
  }();
};

Stream::Stream(const Executor& executor, std::unique_ptr<se::Stream> upstream)
    : gpu::Stream(executor, handle_of(*upstream), kBorrowed),
      executor_(executor),
      upstream_(std::move(upstream)) {}

Stream::~Stream() {
  trace_.reset();
  executor_.retire(std::move(upstream_));
}

const Stream& Stream::of(const core::Stream& stream) {
  const auto* own = dynamic_cast<const Stream*>(&stream);
  if (!own) refuse_foreign_stream();
  return *own;
}

// A query would end a capture.
void Stream::check_alive() const {
  if (!trace_) executor_.check_alive(handle());
}

void Stream::record(core::Event& event) const {
  const core::Activation activation(executor_);
  check(upstream_->RecordEvent(static_cast<Event&>(event).upstream.get()));
}

void Stream::wait(const core::Event& event) const {
  const auto* own = dynamic_cast<const Event*>(&event);
  if (!own) return gpu::Stream::wait(event);
  const core::Activation activation(executor_);
  check(upstream_->WaitFor(own->upstream.get()));
}

void Stream::synchronize() const {
  const core::Activation activation(executor_);
  check(upstream_->BlockHostUntilDone());
}

// XLA has a call for each direction but one, and aborts on memory of a device that it has not
// opened.
void Stream::copy(core::Address to, core::Address from, size_t bytes) const {
  const core::Activation activation(executor_);
  const Executor::Place target = executor_.place_of(to), source = executor_.place_of(from);
  se::DeviceAddressBase memory = at(to, bytes);
  if (target == Executor::kDevice && source == Executor::kDevice) {
    check(upstream_->Memcpy(&memory, at(from, bytes), bytes));
  } else if (target == Executor::kDevice && source == Executor::kHost) {
    check(upstream_->Memcpy(&memory, reinterpret_cast<const void*>(from), bytes));
  } else if (target == Executor::kHost && source == Executor::kDevice) {
    check(upstream_->Memcpy(reinterpret_cast<void*>(to), at(from, bytes), bytes));
  } else {
    gpu::Stream::copy(to, from, bytes);
  }
}

// XLA has no narrower pattern than four bytes.
void Stream::fill(core::Address to, uint32_t pattern, size_t width, size_t count) const {
  if (pattern != 0 && width != 4) return gpu::Stream::fill(to, pattern, width, count);
  const core::Activation activation(executor_);
  se::DeviceAddressBase target = at(to, width * count);
  check(pattern == 0 ? upstream_->MemZero(&target, target.size())
                     : upstream_->Memset32(&target, pattern, target.size()));
}

void Stream::launch(const core::Kernel& kernel, const gpubridge_grid& grid,
                    rust::Slice<const size_t> parameters) const {
  const auto& own = static_cast<const Kernel&>(kernel);
  auto** addresses = reinterpret_cast<void**>(const_cast<size_t*>(parameters.data()));
  const core::Activation activation(executor_);
  check(upstream_->LaunchKernel(se::ThreadDim(grid.threads[0], grid.threads[1], grid.threads[2]),
                                se::BlockDim(grid.blocks[0], grid.blocks[1], grid.blocks[2]),
                                std::nullopt, own.handle, own.upstream->name(),
                                parameters.empty() ? nullptr : addresses, grid.shared_bytes));
}

void Stream::begin_capture() const {
  const core::Activation activation(executor_);
  trace_ = std::make_unique<Trace>(executor_, *upstream_);
}

std::unique_ptr<core::CommandBuffer> Stream::end_capture() const {
  const std::unique_ptr<Trace> trace = std::move(trace_);
  const core::Activation activation(executor_);
  auto commands = std::make_unique<CommandBuffer>();
  commands->upstream = trace->end();
  return commands;
}

void Stream::replay(const core::CommandBuffer& commands) const {
  const auto& traced = static_cast<const CommandBuffer&>(commands).upstream;
  const core::Activation activation(executor_);
  if (traced) check(traced->Submit(upstream_.get()));
}

Executor::Executor(gpu::DeviceHandle device, uint32_t ordinal) : gpu::Executor(device) {
  // This also spares XLA a context that it does not know, which it aborts on.
  const core::Activation activation(*this);
  upstream_ = &upstream_executor("CUDA", ordinal);
}

Executor::Place Executor::place_of(core::Address address) const {
  unsigned type = 0;
  int ordinal = -1;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* values[] = {&type, &ordinal};
  gpu::call(queries_.pointer_attributes, 2u, names, values, gpu::device_pointer(address));
  if (type == CU_MEMORYTYPE_HOST) return kHost;
  const bool is_own = type == CU_MEMORYTYPE_DEVICE && ordinal == upstream_->device_ordinal();
  return is_own ? kDevice : kElsewhere;
}

bool Executor::is_idle(gpu::StreamHandle stream) const {
  const gpu::Status status = queries_.stream_query.function(stream);
  if (status != gpu::kSuccess && status != gpu::kNotReady) {
    gpu::throw_error(status, queries_.stream_query.name);
  }
  return status == gpu::kSuccess;
}

void Executor::check_alive(gpu::StreamHandle stream) const { is_idle(stream); }

void Executor::retire(std::unique_ptr<se::Stream> stream) const {
  const std::lock_guard lock(mutex_);
  retired_.push_back(std::move(stream));
}

std::unique_ptr<core::Stream> Executor::create_stream(core::Priority priority, bool) const {
  const std::variant<se::StreamPriority, int> level = upstream_priority(priority);
  const core::Activation activation(*this);
  const std::lock_guard lock(mutex_);
  const auto spare = std::find_if(retired_.begin(), retired_.end(), [&](const auto& stream) {
    return stream->priority() == level && is_idle(handle_of(*stream));
  });
  if (spare == retired_.end()) {
    return std::make_unique<Stream>(*this, check(upstream_->CreateStream(level)));
  }
  auto stream = std::make_unique<Stream>(*this, std::move(*spare));
  retired_.erase(spare);
  return stream;
}

std::unique_ptr<core::Stream> Executor::borrow_stream(size_t handle) const {
  const size_t native = gpu::Executor::borrow_stream(handle)->native();
  return std::make_unique<ForeignStream>(*this, reinterpret_cast<gpu::StreamHandle>(native),
                                         gpu::Stream::kBorrowed);
}

std::unique_ptr<core::Event> Executor::create_event(bool timed) const {
  const core::Activation activation(*this);
  return std::make_unique<Event>(*this, check(se::gpu::CudaEvent::Create(upstream_, timed)));
}

std::unique_ptr<core::Module> Executor::load_module(rust::Slice<const uint8_t> image) const {
  return std::make_unique<Module>(*this, image);
}

core::Address Executor::allocate(core::MemoryKind kind, size_t bytes) const {
  const auto space =
      kind == core::MemoryKind::Pinned ? se::MemorySpace::kHost : se::MemorySpace::kDevice;
  const core::Activation activation(*this);
  if (void* memory = upstream_->Allocate(bytes, static_cast<int64_t>(space)).opaque()) {
    return reinterpret_cast<core::Address>(memory);
  }
  // XLA gives no cause. This throws if it was a fault.
  free_memory();
  throw Error(GPUBRIDGE_OUT_OF_MEMORY, "XLA's executor has no memory left");
}

void Executor::deallocate(core::MemoryKind, core::Address memory, size_t bytes) const {
  const core::Activation activation(*this);
  se::DeviceAddressBase whole = at(memory, bytes);
  upstream_->Deallocate(&whole);
}

namespace {

core::LoadedLibrary probe_runtime() {
  const auto library = open_for_upstream("libcudart.so.12", "nvidia-cuda-runtime-cu12");
  return {rust::String::lossy(library.path()), "12"};
}

// Devices are found and described by `cuda`. XLA only logs why it has none, and aborts on an
// attribute that it cannot read.
class Platform final : public core::Platform {
 public:
  rust::Str code_platform() const override { return gpu::kPlatform; }
  uint32_t device_count() const override { return cuda().device_count(); }
  core::DeviceDescription describe(uint32_t ordinal) const override {
    return cuda().describe(ordinal);
  }

  std::unique_ptr<core::Executor> open(uint32_t ordinal) const override {
    probe_runtime();
    gpu::DeviceHandle device{};
    gpu::call(gpu::driver().device_get, &device, static_cast<int>(ordinal));
    return std::make_unique<Executor>(device, ordinal);
  }

 private:
  const core::Platform& cuda() const { return *core::find_platform(code_platform()); }
};

[[maybe_unused]] const bool registered =
    core::register_platform(kName, new Platform) &&
    core::register_plugin(kName, kStreamPlugin, core::make_plugin<StreamLender<Stream::lend>>) &&
    core::register_library(kName, "tensorflow_framework", probe_framework) &&
    core::register_library(kName, "cudart", probe_runtime);

}  // namespace
}  // namespace gpubridge::xla_platform
