// The requests of a world in which some PEs are reached over a network.
#pragma once

#include <cuda_runtime_api.h>

#include "gpubridge/shmem/abi.h"

namespace gpubridge::nvshmem {

// Queues the request. The local side of a put or a get is in the heap.
void launch(cudaStream_t stream, gpubridge_shmem_state* state, char* staging,
            const gpubridge_shmem_request& request);

// See `load_shmem_kernels` in kernels/shmem.cu.
void load_kernels();

// The data of a put to a PE whose heap is mapped, without its signal.
void launch_mapped_put(cudaStream_t stream, gpubridge_shmem_state* state,
                       const gpubridge_shmem_request& request);

}  // namespace gpubridge::nvshmem
