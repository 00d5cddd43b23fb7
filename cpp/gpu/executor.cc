#include "gpu/executor.h"

#include "gpu/module.h"
#include "gpu/stream.h"
#include "gpubridge/bridge/src/ffi.rs.h"

namespace gpubridge::gpu {

// The context is never released: C++ may hold on to anything in it until the process ends.
Executor::Executor(DeviceHandle device) : device_(device) {
  gpu::call(api.retain_primary_context, &context_, device_);
}

// Foreign code may change the current context at any time, so the driver is asked on every call.
// Any other context is put back, since that code may count on it. If there was none, ours stays, to
// save the next switch.
size_t Executor::enter() const {
  ContextHandle current = nullptr;
  gpu::call(api.context_get_current, &current);
  if (current == context_) return 0;
  gpu::call(api.context_set_current, context_);
  return reinterpret_cast<size_t>(current);
}

void Executor::leave(size_t previous) const noexcept {
  if (!previous) return;
  static_cast<void>(api.context_set_current.function(reinterpret_cast<ContextHandle>(previous)));
}

std::unique_ptr<core::Stream> Executor::create_stream(core::Priority priority, bool) const {
  int level = 0;
  if (priority != core::Priority::Normal) {
    int least = 0;
    int greatest = 0;
    call(api.context_priority_range, &least, &greatest);
    level = priority == core::Priority::High ? greatest : least;
  }
  StreamHandle stream = nullptr;
  call(api.stream_create, &stream, kStreamNonBlocking, level);
  return std::make_unique<Stream>(*this, stream, Stream::kOwned);
}

std::unique_ptr<core::Stream> Executor::borrow_stream(size_t handle) const {
  const auto stream = handle ? reinterpret_cast<StreamHandle>(handle) : default_stream_handle();
  return std::make_unique<Stream>(*this, stream, Stream::kBorrowed);
}

std::unique_ptr<core::Event> Executor::create_event(bool timed) const {
  return std::make_unique<Event>(*this, timed);
}

std::unique_ptr<core::Module> Executor::load_module(rust::Slice<const uint8_t> image) const {
  int max_shared_bytes = 0;
  gpu::call(api.device_attribute, &max_shared_bytes, kMaxSharedBytes, device_);
  return std::make_unique<Module>(*this, image, max_shared_bytes);
}

core::Address Executor::allocate(core::MemoryKind kind, size_t bytes) const {
  const OutsideCaptures outside(*this);
  if (kind == core::MemoryKind::Pinned) {
    void* memory = nullptr;
    gpu::call(api.pinned_allocate, &memory, bytes, kPinnedForAllDevices);
    return reinterpret_cast<core::Address>(memory);
  }
  DevicePointer memory{};
  gpu::call(api.memory_allocate, &memory, bytes);
  return core::Address(memory);
}

void Executor::deallocate(core::MemoryKind kind, core::Address memory, size_t) const {
  const OutsideCaptures outside(*this);
  if (kind == core::MemoryKind::Pinned) {
    gpu::call(api.pinned_free, reinterpret_cast<void*>(memory));
  } else {
    gpu::call(api.memory_free, device_pointer(memory));
  }
}

size_t Executor::free_memory() const {
  size_t free = 0;
  size_t total = 0;
  call(api.memory_info, &free, &total);
  return free;
}

bool Executor::enable_peer_access(const core::Executor& peer) const {
  const auto& other = static_cast<const Executor&>(peer);
  int possible = 0;
  gpu::call(api.device_can_access_peer, &possible, device_, other.device_);
  if (!possible) return false;
  const core::Activation activation(*this);
  const Status status = api.context_enable_peer_access.function(other.context_, 0);
  if (status == kSuccess || status == kPeerAlreadyEnabled) return true;
  if (status == kTooManyPeers) return false;
  throw_error(status, api.context_enable_peer_access.name);
}

}  // namespace gpubridge::gpu
