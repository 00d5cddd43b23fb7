// Reaches a PE whose heap is not mapped, through NVSHMEM's device library. `Build::nvshmem` turns
// this on.
#pragma once

#include <nvshmem.h>
#include <nvshmemx.h>

#include "gpubridge/shmem/abi.h"

namespace gpubridge::shmem::detail::nvshmem {

// A network card reaches only the heap, and NVSHMEM aborts the process if a message has other
// memory. That goes a word at a time, through registers.
__device__ inline void transfer(const gpubridge_shmem_request& request) {
  const bool is_put = request.kind == GPUBRIDGE_SHMEM_PUT;
  if (request.bytes == 0) return;
  if (nvshmem_ptr(is_put ? request.from : request.to, nvshmem_my_pe())) {
    return is_put ? nvshmem_putmem(request.to, request.from, request.bytes, request.pe)
                  : nvshmem_getmem(request.to, request.from, request.bytes, request.pe);
  }
  for (size_t done = 0; done < request.bytes;) {
    auto* to = static_cast<uint8_t*>(request.to) + done;
    const auto* from = static_cast<const uint8_t*>(request.from) + done;
    const bool is_word = request.bytes - done >= 8 &&
                         (reinterpret_cast<size_t>(to) | reinterpret_cast<size_t>(from)) % 8 == 0;
    auto* to_word = reinterpret_cast<uint64_t*>(to);
    const auto* from_word = reinterpret_cast<const uint64_t*>(from);
    if (is_put) {
      is_word ? nvshmem_uint64_p(to_word, *from_word, request.pe)
              : nvshmem_uint8_p(to, *from, request.pe);
    } else if (is_word) {
      *to_word = nvshmem_uint64_g(from_word, request.pe);
    } else {
      *to = nvshmem_uint8_g(from, request.pe);
    }
    done += is_word ? 8 : 1;
  }
}

__device__ inline uint64_t atomic(const gpubridge_shmem_request& request) {
  uint64_t* word = request.word;
  const uint64_t value = request.value;
  const int pe = request.pe;
  // A plain set or add is all that InfiniBand does without GDRCopy, so barriers need no more.
  const bool fetches = request.bytes > 0;
  switch (request.operation) {
    case GPUBRIDGE_SHMEM_SET:
      if (fetches) return nvshmem_uint64_atomic_swap(word, value, pe);
      nvshmemx_signal_op(word, value, NVSHMEM_SIGNAL_SET, pe);
      return 0;
    case GPUBRIDGE_SHMEM_ADD:
      if (fetches) return nvshmem_uint64_atomic_fetch_add(word, value, pe);
      nvshmem_uint64_atomic_add(word, value, pe);
      return 0;
    case GPUBRIDGE_SHMEM_AND:
      return nvshmem_uint64_atomic_fetch_and(word, value, pe);
    case GPUBRIDGE_SHMEM_OR:
      return nvshmem_uint64_atomic_fetch_or(word, value, pe);
    case GPUBRIDGE_SHMEM_XOR:
      return nvshmem_uint64_atomic_fetch_xor(word, value, pe);
    default:
      return nvshmem_uint64_atomic_compare_swap(word, request.expected, value, pe);
  }
}

// Not inlined, so that kernels do not carry a copy at each call that might need it.
__device__ __noinline__ inline bool remote(const gpubridge_shmem_state& state,
                                           const gpubridge_shmem_request& request,
                                           uint64_t& found) {
  // The library's state is zero until it has been filled in.
  if (nvshmem_n_pes() != state.size) return false;
  switch (request.kind) {
    case GPUBRIDGE_SHMEM_ATOMIC:
      found = atomic(request);
      break;
    case GPUBRIDGE_SHMEM_FENCE:
      nvshmem_fence();
      break;
    case GPUBRIDGE_SHMEM_QUIET:
      nvshmem_quiet();
      break;
    case GPUBRIDGE_SHMEM_WAIT:
      // A running kernel may see a signal before the data that a network card wrote ahead of it.
      // NVSHMEM mends that after any test that holds, as this one always does.
      nvshmem_uint64_test(state.arrivals, NVSHMEM_CMP_GE, 0);
      break;
    default:
      transfer(request);
  }
  return true;
}

}  // namespace gpubridge::shmem::detail::nvshmem
