// Kernels that use atomics. Launches are 1-D.
#include <gpubridge/kernel.h>

#include <cstdint>

// bins[v] += how often v occurs in in[0..n), for 256 bins; any launch.
extern "C" __global__ void histogram(const uint8_t* in, uint32_t* bins, uint64_t n) {
  __shared__ uint32_t local[256];
  for (unsigned bin = threadIdx.x; bin < 256; bin += blockDim.x) local[bin] = 0;
  __syncthreads();
  const uint64_t stride = uint64_t{gridDim.x} * blockDim.x;
  for (uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += stride) {
    atomicAdd(&local[in[i]], 1);
  }
  __syncthreads();
  for (unsigned bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&bins[bin], local[bin]);
}
GPUBRIDGE_KERNEL(histogram);

// Folds in[0..n) into folds[0..6) by +, -, min, max, | and ^, and into both sums; a thread each.
extern "C" __global__ void atomic_folds(const int32_t* in, int32_t* folds, float* sum32,
                                        double* sum64, uint64_t n) {
  const uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= n) return;
  atomicAdd(&folds[0], in[i]);
  atomicSub(&folds[1], in[i]);
  atomicMin(&folds[2], in[i]);
  atomicMax(&folds[3], in[i]);
  atomicOr(&folds[4], in[i]);
  atomicXor(&folds[5], in[i]);
  atomicAdd(sum32, static_cast<float>(in[i]));
  atomicAdd(sum64, static_cast<double>(in[i]));
}
GPUBRIDGE_KERNEL(atomic_folds);

// Threads spin for their turn, last first: turns[b] goes from 0 to blockDim.x in each block b.
extern "C" __global__ void take_turns(uint32_t* turns) {
  const unsigned mine = blockDim.x - 1 - threadIdx.x;
  while (atomicCAS(&turns[blockIdx.x], mine, mine + 1) != mine) {
  }
}
GPUBRIDGE_KERNEL(take_turns);
