#include "core/memory.h"

#include "core/config.h"
#include "core/context.h"
#include "core/graph.h"
#include "core/stream.h"

namespace standin {
namespace {

// No CPU maps addresses this high, so the host faults if it follows a device pointer. They are
// never reused, so a stale pointer is always recognised.
constexpr uint64_t kFirstDeviceAddress = 0x0d0e'0000'0000'0100;
uint64_t next_device_address = kFirstDeviceAddress;

// Leaves a gap, and aligns to the 256 bytes that are promised and to no more.
uint64_t take_device_addresses(uint64_t bytes) {
  const uint64_t address = next_device_address;
  next_device_address += (bytes / 512 + 8) * 512;
  return address;
}

// The allocation that `address` points into, or just past.
std::shared_ptr<Allocation> allocation_near(uint64_t address) {
  const auto& allocations = machine().allocations;
  const auto next = allocations.upper_bound(address);
  if (next == allocations.begin()) return nullptr;
  const std::shared_ptr<Allocation>& allocation = std::prev(next)->second;
  // Whatever follows pinned memory is somebody's pageable memory.
  const uint64_t reach = allocation->bytes + (allocation->kind == MemoryKind::kPinned ? 0 : 1);
  return address - allocation->address < reach ? allocation : nullptr;
}

bool holds(const Allocation& allocation, uint64_t address, uint64_t bytes) {
  return bytes <= allocation.bytes - (address - allocation.address);
}

bool is_borrowed(MemoryKind kind) {
  return kind == MemoryKind::kImported || kind == MemoryKind::kVariable;
}

bool takes_device_memory(MemoryKind kind) {
  return kind != MemoryKind::kPinned && !is_borrowed(kind);
}

Allocation& allocation_to_free(uint64_t address, bool pinned) {
  current_context();
  const auto found = machine().allocations.find(address);
  if (found == machine().allocations.end() || found->second->free_queued ||
      is_borrowed(found->second->kind) || (found->second->kind == MemoryKind::kPinned) != pinned) {
    violation(hex(address) + " is freed twice, or was not allocated this way");
    throw Rejection{Error::kInvalidValue, "the address is not the start of a live allocation"};
  }
  usable(*found->second->context);
  return *found->second;
}

void forget(const Allocation& allocation) {
  if (takes_device_memory(allocation.kind)) {
    allocation.context->device->allocated_bytes -= allocation.bytes;
  }
  machine().allocations.erase(uint64_t{allocation.address});
}

void release(uint64_t address) {
  const auto found = machine().allocations.find(address);
  if (found == machine().allocations.end()) return;  // Its context went first.
  if (found->second.use_count() > 1) {
    violation("the " + std::to_string(found->second->bytes) + " bytes at " + hex(address) +
              " are freed while queued work or a live graph needs them");
  }
  forget(*found->second);
}

}  // namespace

uint64_t available_bytes(const Context& context) {
  return config().memory_bytes - context.device->allocated_bytes;
}

uint64_t allocate(MemoryKind kind, uint64_t bytes) {
  Context& context = current_context();
  if (kind != MemoryKind::kStreamOrdered) forbid_in_strict_capture();
  require(bytes != 0, "an allocation cannot be empty");
  const bool pinned = kind == MemoryKind::kPinned;
  std::unique_ptr<Storage> storage;
  uint64_t address = 0;
  if (pinned) {
    constexpr uint64_t kMaxPinnedBytes = uint64_t{4} << 30;
    require(bytes <= kMaxPinnedBytes, Error::kOutOfMemory, "that much memory cannot be pinned");
    storage = std::make_unique<Storage>(bytes, true);
    address = raw(storage->contiguous_bytes());
  } else {
    const uint64_t taken = takes_device_memory(kind) ? bytes : 0;
    require(taken <= available_bytes(context), Error::kOutOfMemory, "the device is out of memory");
    storage = std::make_unique<Storage>(bytes, false);
    address = take_device_addresses(bytes);
    context.device->allocated_bytes += taken;
  }
  machine().allocations[address] =
      std::make_shared<Allocation>(Allocation{&context, kind, address, bytes, std::move(storage)});
  return address;
}

uint64_t allocate_on_stream(uint64_t bytes, Handle stream_handle) {
  const StreamPtr stream = current_stream_at(stream_handle);
  forbid_in_capture(*stream, Error::kNotSupported, "graph memory nodes are not modelled");
  // A pool would reuse what this stream has yet to free.
  if (bytes > available_bytes(*stream->context)) advance(tail(stream));
  return bytes == 0 ? 0 : allocate(MemoryKind::kStreamOrdered, bytes);
}

void free_device(uint64_t address) {
  if (address == 0) return;
  forbid_in_strict_capture();
  const Allocation& allocation = allocation_to_free(address, false);
  if (allocation.kind == MemoryKind::kDevice) drain_context(*allocation.context);
  // The wait may have let go of the lock, and another thread may have freed the address too.
  release(allocation_to_free(address, false).address);
}

void free_on_stream(uint64_t address, Handle stream_handle) {
  const StreamPtr stream = stream_at(stream_handle);
  if (address == 0) return;
  forbid_in_capture(*stream, Error::kNotSupported, "graph memory nodes are not modelled");
  Allocation& allocation = allocation_to_free(address, false);
  Work work;
  work.run = [address] { release(address); };
  submit(stream, std::move(work));
  allocation.free_queued = true;
}

void free_pinned(uint64_t address) {
  if (address == 0) return;
  forbid_in_strict_capture();
  release(allocation_to_free(address, true).address);
}

void free_borrowed(uint64_t address, MemoryKind kind) {
  const auto found = machine().allocations.find(address);
  if (found == machine().allocations.end() && kind == MemoryKind::kVariable) return;
  if (found == machine().allocations.end() || found->second->kind != kind) {
    violation(hex(address) + " is closed twice, or is no IPC mapping");
    throw Rejection{Error::kInvalidValue, "the address is not the start of a live mapping"};
  }
  release(address);
}

void free_all(const Context& context) {
  auto& allocations = machine().allocations;
  for (auto it = allocations.begin(); it != allocations.end();) {
    const Allocation& allocation = *(it++)->second;
    if (allocation.context == &context) forget(allocation);
  }
}

bool is_device_address(uint64_t address) {
  return address >= kFirstDeviceAddress && address < next_device_address;
}

std::shared_ptr<Allocation> locate(uint64_t address, uint64_t bytes) {
  require(address != 0, "the address is null");
  std::shared_ptr<Allocation> allocation = allocation_near(address);
  if (!allocation && !is_device_address(address)) return nullptr;
  if (!allocation || allocation->free_queued) {
    violation(hex(address) + " is freed, or outside its allocation");
    throw Rejection{Error::kInvalidValue, "the address is in no live allocation"};
  }
  require(holds(*allocation, address, bytes), "the range overruns its allocation");
  return allocation;
}

void use_from_device(Work& work, const Context& context, uint64_t address, uint64_t bytes,
                     const std::string& what) {
  const std::shared_ptr<Allocation> allocation = allocation_near(address);
  if (!allocation || allocation->free_queued) {
    violation(what + " (" + hex(address) + ") is in no live allocation");
  } else if (!holds(*allocation, address, bytes)) {
    violation(what + " (" + std::to_string(bytes) + " bytes) overruns its allocation");
  } else if (!can_access(context, *allocation)) {
    violation(what + " is in another context, and peer access is not enabled");
  } else {
    work.needs.push_back(allocation);
  }
}

bool can_access(const Context& context, const Allocation& allocation) {
  return allocation.kind == MemoryKind::kPinned || allocation.context == &context ||
         context.peers.count(allocation.context) != 0;
}

bool is_gpu_address(uint64_t address) {
  return is_device_address(address) || allocation_near(address) != nullptr;
}

}  // namespace standin
