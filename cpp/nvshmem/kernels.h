// The requests of a world in which some PEs are reached over a network.
#pragma once

#include <cuda_runtime_api.h>

#include "gpubridge/shmem/abi.h"

namespace gpubridge::nvshmem {

// Queues the request. The local side of a put or a get is in the heap, unless its PE is mapped.
void launch(cudaStream_t stream, gpubridge_shmem_state* state, char* staging,
            const gpubridge_shmem_request& request);

// See `load_shmem_kernels` in kernels/shmem.cu.
void load_kernels();

}  // namespace gpubridge::nvshmem
