// Device and pinned allocations.
#pragma once

#include "core/machine.h"

namespace standin {

uint64_t available_bytes(const Context& context);
uint64_t allocate(MemoryKind kind, uint64_t bytes);
uint64_t allocate_on_stream(uint64_t bytes, Handle stream);
void free_device(uint64_t address);
void free_on_stream(uint64_t address, Handle stream);
void free_pinned(uint64_t address);
// Ends an IPC mapping or a variable. Nothing waits for the work that uses it.
void free_borrowed(uint64_t address, MemoryKind kind);
void free_all(const Context& context);

// Whether `address` is, or ever was, device memory.
bool is_device_address(uint64_t address);
// As above, or live pinned memory.
bool is_gpu_address(uint64_t address);

// The allocation that holds all of the range, or null for pageable host memory. Rejects a range
// that is freed or that overruns its allocation.
std::shared_ptr<Allocation> locate(uint64_t address, uint64_t bytes);

// Notes that code running in `context` will touch the range. Hardware would not refuse a bad
// range until the code ran, if then, so that is a violation and not a rejection.
void use_from_device(Work& work, const Context& context, uint64_t address, uint64_t bytes,
                     const std::string& what);

bool can_access(const Context& context, const Allocation& allocation);

}  // namespace standin
