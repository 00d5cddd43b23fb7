// The vocabulary of device code, on every platform.
//
// On CUDA this is the toolkit's, and on ROCm HIP's. On the host it is an imitation that runs the
// same source on the CPU. Namespace `gpubridge` adds the few things that have no portable spelling
// in CUDA:
//
//   half, bfloat16, fp8_e4m3, fp8_e5m2   convert explicitly from and to float
//   warp_size()                          32 or 64; for device code only
//   LaneMask, kAllLanes                  a bit for each lane of a warp; count them with __popcll
//   dynamic_shared<T>()                  in place of `extern __shared__ T memory[]`
//
// `GPUBRIDGE_KERNEL(name);` after an `extern "C" __global__` function exports it from a module.
#ifndef GPUBRIDGE_KERNEL_H_
#define GPUBRIDGE_KERNEL_H_

#if defined(GPUBRIDGE_HOST) + defined(GPUBRIDGE_CUDA) + defined(GPUBRIDGE_ROCM) != 1
#error "Define exactly one of GPUBRIDGE_HOST, GPUBRIDGE_CUDA and GPUBRIDGE_ROCM."

#elif defined(GPUBRIDGE_CUDA)

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

namespace gpubridge {

using LaneMask = unsigned;
inline constexpr LaneMask kAllLanes = 0xffffffff;

#ifdef __CUDACC__
__device__ inline int warp_size() { return 32; }
#endif

}  // namespace gpubridge

#define GPUBRIDGE_KERNEL(name) static_assert(true)

#elif defined(GPUBRIDGE_ROCM)

#include <gpubridge/rocm/language.h>

#define GPUBRIDGE_KERNEL(name) static_assert(true)

#else

#include <gpubridge/host/atomics.h>
#include <gpubridge/host/collectives.h>
#include <gpubridge/host/half.h>
#include <gpubridge/host/intrinsics.h>
#include <gpubridge/host/language.h>
#include <gpubridge/host/launch.h>
#include <gpubridge/host/task.h>
#include <gpubridge/host/vector_types.h>

#define GPUBRIDGE_KERNEL(name)                                                                   \
  extern "C" __attribute__((visibility("default"))) gpubridge_host_task gpubridge_kernel_##name( \
      const gpubridge_grid* gpubridge_shape, void** gpubridge_parameters) {                      \
    return ::gpubridge::host::raw_kernel_task(name, *gpubridge_shape, gpubridge_parameters);     \
  }                                                                                              \
  static_assert(true)

#endif

namespace gpubridge {

using half = ::__half;
using bfloat16 = ::__nv_bfloat16;
using fp8_e4m3 = ::__nv_fp8_e4m3;
using fp8_e5m2 = ::__nv_fp8_e5m2;

#if defined(__CUDACC__) || defined(GPUBRIDGE_ROCM)
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(16) unsigned char gpubridge_dynamic_shared[];
  return reinterpret_cast<T*>(gpubridge_dynamic_shared);
}
#endif

}  // namespace gpubridge

#endif  // GPUBRIDGE_KERNEL_H_
