// Kernels that use the 16-bit and 8-bit floats. Launches are 1-D, with a thread for each element.
#include <gpubridge/kernel.h>

#include <cstdint>

template <class From, class To>
static __device__ void convert(const From* in, To* out, uint64_t n) {
  const uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) out[i] = static_cast<To>(in[i]);
}

// <name>(in, out, n) converts in[0..n) to nearest, ties to even; the 8-bit types saturate.
#define CONVERSION(name, From, To)                                                              \
  extern "C" __global__ void name(const From* in, To* out, uint64_t n) { convert(in, out, n); } \
  GPUBRIDGE_KERNEL(name)

CONVERSION(f32_to_f16, float, gpubridge::half);
CONVERSION(f32_to_bf16, float, gpubridge::bfloat16);
CONVERSION(f32_to_e4m3, float, gpubridge::fp8_e4m3);
CONVERSION(f32_to_e5m2, float, gpubridge::fp8_e5m2);
CONVERSION(f16_to_f32, gpubridge::half, float);
CONVERSION(bf16_to_f32, gpubridge::bfloat16, float);
CONVERSION(e4m3_to_f32, gpubridge::fp8_e4m3, float);
CONVERSION(e5m2_to_f32, gpubridge::fp8_e5m2, float);

// y[i] = x[i] * x[i] + y[i] for each i below n, rounded once.
extern "C" __global__ void f16_square_add(const gpubridge::half* x, gpubridge::half* y,
                                          uint64_t n) {
  const uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) y[i] = __hfma(x[i], x[i], y[i]);
}
GPUBRIDGE_KERNEL(f16_square_add);
