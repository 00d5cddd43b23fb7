// The parts of CUDA's device vocabulary that HIP lacks or spells differently.
#pragma once

#include <hip/hip_runtime.h>
// These need the one above.
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

#pragma clang force_cuda_host_device begin
#include "gpubridge/host/float_format.h"
#pragma clang force_cuda_host_device end

namespace gpubridge {

using LaneMask = unsigned long long;

namespace detail {

// HIP asserts that every lane in a mask is running, which a block of 32 threads in a wavefront of
// 64 cannot meet. This type picks overloads that mean "all that there are", and check nothing.
struct AllLanes {
  __host__ __device__ constexpr operator LaneMask() const { return ~LaneMask{0}; }
};

// HIP's own 8-bit floats have other encodings on gfx942, and lack these in its device code.
template <class Format>
struct Float8 {
  uint8_t __x;

  Float8() = default;
  template <class T, class = std::enable_if_t<std::is_convertible_v<T, float>>>
  __host__ __device__ explicit Float8(T value) : __x(Format::encode(host::detail::widen(value))) {}

  __host__ __device__ explicit operator float() const { return Format::decode(__x); }
  __host__ __device__ explicit operator double() const { return Format::decode(__x); }
};

}  // namespace detail

inline constexpr detail::AllLanes kAllLanes{};

__device__ inline int warp_size() { return warpSize; }

}  // namespace gpubridge

using __nv_bfloat16 = __hip_bfloat16;
using __nv_bfloat162 = __hip_bfloat162;
using __nv_fp8_e4m3 = gpubridge::detail::Float8<gpubridge::host::detail::E4M3>;
using __nv_fp8_e5m2 = gpubridge::detail::Float8<gpubridge::host::detail::E5M2>;

#define GPUBRIDGE_SHUFFLE(name, Lane)                                       \
  template <class T>                                                        \
  __device__ T name##_sync(gpubridge::detail::AllLanes, T value, Lane lane, \
                           int width = warpSize) {                          \
    return name(value, lane, width);                                        \
  }
GPUBRIDGE_SHUFFLE(__shfl, int)
GPUBRIDGE_SHUFFLE(__shfl_up, unsigned)
GPUBRIDGE_SHUFFLE(__shfl_down, unsigned)
GPUBRIDGE_SHUFFLE(__shfl_xor, int)
#undef GPUBRIDGE_SHUFFLE

__device__ inline int __all_sync(gpubridge::detail::AllLanes, int vote) { return __all(vote); }
__device__ inline int __any_sync(gpubridge::detail::AllLanes, int vote) { return __any(vote); }
__device__ inline gpubridge::LaneMask __ballot_sync(gpubridge::detail::AllLanes, int vote) {
  return __ballot(vote);
}

#if HIP_VERSION_MAJOR < 7
// A wavefront's lanes run in step, so only their memory accesses need ordering.
__device__ inline void __syncwarp(gpubridge::LaneMask = gpubridge::kAllLanes) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
#else
__device__ inline void __syncwarp(gpubridge::detail::AllLanes) { __syncwarp(); }
#endif

// Each sleep is about 64 cycles.
__device__ inline void __nanosleep(unsigned nanoseconds) {
  for (unsigned sleeps = nanoseconds / 32; sleeps > 0; --sleeps) __builtin_amdgcn_s_sleep(1);
}

[[noreturn]] __device__ inline void __trap() { __builtin_trap(); }
