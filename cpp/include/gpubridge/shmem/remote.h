// How device code reaches a PE whose heap is not mapped: through the provider's own runtime.
#pragma once

#include "gpubridge/shmem/system.h"

#if defined(GPUBRIDGE_MORI)
#include "gpubridge/rocm/mori.h"
#endif

#if defined(GPUBRIDGE_NVSHMEM) && defined(GPUBRIDGE_CUDA) && defined(__CUDACC__)
#include "gpubridge/shmem/nvshmem.h"
#endif

namespace gpubridge::shmem::detail {

// Does what `gpubridge_shmem_remote` describes, and returns false if there is no way to.
__device__ inline bool remote([[maybe_unused]] const gpubridge_shmem_state& state,
                              [[maybe_unused]] const gpubridge_shmem_request& request,
                              [[maybe_unused]] uint64_t& found) {
#if defined(GPUBRIDGE_HOST)
  if (!state.remote) return false;
  found = state.remote(&request);
  return true;
#elif defined(GPUBRIDGE_MORI)
  return mori_remote(state, request, found);
#elif defined(GPUBRIDGE_NVSHMEM) && defined(GPUBRIDGE_CUDA) && defined(__CUDACC__)
  return nvshmem::remote(state, request, found);
#else
  return false;
#endif
}

}  // namespace gpubridge::shmem::detail
