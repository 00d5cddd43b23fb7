#pragma once

#include <vector>

#include "core/shmem.h"

namespace gpubridge::gpu {

// Queues a plain put or get on the copy engines, if that PE's heap is mapped. It needs no ordering
// beyond the stream's.
inline bool copy_between_heaps(const core::Stream& stream, const gpubridge_shmem_request& request,
                               const std::vector<core::Address>& heaps, uint32_t rank) {
  if (request.kind > GPUBRIDGE_SHMEM_GET || request.word || !heaps[request.pe]) return false;
  auto to = reinterpret_cast<core::Address>(request.to);
  auto from = reinterpret_cast<core::Address>(request.from);
  (request.kind == GPUBRIDGE_SHMEM_PUT ? to : from) += heaps[request.pe] - heaps[rank];
  if (request.bytes > 0) stream.copy(to, from, request.bytes);
  return true;
}

}  // namespace gpubridge::gpu
