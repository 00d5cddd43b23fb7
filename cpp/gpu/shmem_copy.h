#pragma once

#include <vector>

#include "core/shmem.h"

namespace gpubridge::gpu {

// Queues a get on the copy engines, if that PE's heap is mapped. A put is left to a kernel, which
// can see that a wait before it has failed, and so that the other PE may still be reading.
inline bool copy_from_heap(const core::Stream& stream, const gpubridge_shmem_request& request,
                           const std::vector<core::Address>& heaps, uint32_t rank) {
  if (request.kind != GPUBRIDGE_SHMEM_GET || !heaps[request.pe]) return false;
  const auto to = reinterpret_cast<core::Address>(request.to);
  const auto from = reinterpret_cast<core::Address>(request.from) + heaps[request.pe] - heaps[rank];
  if (request.bytes > 0) stream.copy(to, from, request.bytes);
  return true;
}

}  // namespace gpubridge::gpu
