// Symmetric memory for ops and their kernels. docs/shmem.md is the guide.
//
//   __global__ void send(float* inbox, const float* data, size_t n, uint64_t* arrived) {
//     const gpubridge::shmem::Pe me = gpubridge::shmem::pe(inbox);
//     const int next = (me.rank() + 1) % me.size();
//     me.put_block(inbox, data, n, next);
//     if (threadIdx.x == 0) me.signal(arrived, GPUBRIDGE_SHMEM_ADD, 1, next);
//   }
//
// The ops and raw kernels of a file that includes this fail with an error, without running, on a
// device where no `shmem::World` has been initialised.
#pragma once

#include "gpubridge/op.h"
#include "gpubridge/shmem/world.h"

#if defined(GPUBRIDGE_HOST) || defined(__CUDACC__) || \
    (defined(GPUBRIDGE_ROCM) && !defined(GPUBRIDGE_NO_DEVICE_CODE))
#include "gpubridge/shmem/symbol.h"
#endif

#undef GPUBRIDGE_FILE_FLAGS
#define GPUBRIDGE_FILE_FLAGS GPUBRIDGE_USES_SHMEM
