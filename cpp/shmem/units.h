// Shares a request's bytes among the threads of a grid.
#pragma once

#include "shmem/engine.h"

namespace gpubridge::shmem {

// What a thread loads at once.
inline constexpr size_t kUnit = 16;

// Calls `work(offset, bytes)` for this thread's units. The constant size lets the compiler keep a
// whole unit in registers.
template <class Work>
__device__ __forceinline__ void for_own_units(size_t begin, size_t end, Work&& work) {
  const size_t step = size_t{gridDim.x} * blockDim.x * kUnit;
  size_t offset = begin + (size_t{blockIdx.x} * blockDim.x + threadIdx.x) * kUnit;
  for (; offset + kUnit <= end; offset += step) work(offset, kUnit);
  if (offset < end) work(offset, end - offset);
}

__device__ __forceinline__ void move_own_units(const Engine& engine, const Request& request) {
  if (engine.has_failed()) return;
  for_own_units(0, request.bytes,
                [&](size_t offset, size_t bytes) { engine.move(request, offset, bytes); });
}

}  // namespace gpubridge::shmem
