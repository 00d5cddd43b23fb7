// Kernels whose threads never wait for each other.
#include <gpubridge/kernel.h>

#include <cstdint>

// y[i] = a * x[i] + y[i] for each i below n; any 1-D launch.
extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* __restrict__ y,
                                 uint64_t n) {
  const uint64_t stride = uint64_t{gridDim.x} * blockDim.x;
  for (uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += stride) {
    y[i] = a * __ldg(x + i) + y[i];
  }
}
GPUBRIDGE_KERNEL(saxpy);

// Takes three buffers and touches none.
extern "C" __global__ void empty3(const float*, const float*, float*) {}
GPUBRIDGE_KERNEL(empty3);

// Each thread writes blockIdx.xyz then threadIdx.xyz; blocks in order, then threads, x fastest.
extern "C" __global__ void dump_indices(uint32_t* out) {
  const uint64_t block = (uint64_t{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  uint3* record = reinterpret_cast<uint3*>(out);
  record += 2 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  record[0] = make_uint3(blockIdx.x, blockIdx.y, blockIdx.z);
  record[1] = make_uint3(threadIdx.x, threadIdx.y, threadIdx.z);
}
GPUBRIDGE_KERNEL(dump_indices);

// The thread whose index in a 1-D launch is `culprit` traps; all others return.
extern "C" __global__ void trap_at(uint32_t culprit) {
  if (blockIdx.x * blockDim.x + threadIdx.x == culprit) __trap();
}
GPUBRIDGE_KERNEL(trap_at);
