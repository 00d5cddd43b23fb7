// Kernels that use shuffles and votes. Launches are 1-D, with a multiple of 64 threads a block.
#include <gpubridge/kernel.h>

#include <cstdint>

using gpubridge::kAllLanes;

static __device__ uint64_t thread_index() {
  return uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

// *out = the warp size.
extern "C" __global__ void report_warp_size(uint32_t* out) {
  if (thread_index() == 0) *out = gpubridge::warp_size();
}
GPUBRIDGE_KERNEL(report_warp_size);

// *total += the sum of in[0..n).
extern "C" __global__ void shuffle_sum(const int32_t* in, int32_t* total, uint64_t n) {
  int32_t sum = thread_index() < n ? in[thread_index()] : 0;
  for (int reach = gpubridge::warp_size() / 2; reach > 0; reach /= 2) {
    sum += __shfl_down_sync(kAllLanes, sum, reach);
  }
  if (threadIdx.x % gpubridge::warp_size() == 0) atomicAdd(total, sum);
}
GPUBRIDGE_KERNEL(shuffle_sum);

// out[0..n) = the inclusive sums of in[0..n), restarted every `width` (2^k, up to a warp) elements.
extern "C" __global__ void shuffle_scan(const int32_t* in, int32_t* out, uint64_t n,
                                        uint32_t width) {
  const uint64_t i = thread_index();
  int32_t sum = i < n ? in[i] : 0;
  for (unsigned reach = 1; reach < width; reach *= 2) {
    const int32_t earlier = __shfl_up_sync(kAllLanes, sum, reach, width);
    if (threadIdx.x % width >= reach) sum += earlier;
  }
  if (i < n) out[i] = sum;
}
GPUBRIDGE_KERNEL(shuffle_scan);

// out[i] = in[i ^ (width - 1)] - in[i - i % width] for each thread; `width` is 2^k, up to a warp.
extern "C" __global__ void shuffle_mirror(const double* in, double* out, uint32_t width) {
  const double mine = in[thread_index()];
  const double mirrored = __shfl_xor_sync(kAllLanes, mine, width - 1, width);
  out[thread_index()] = mirrored - __shfl_sync(kAllLanes, mine, 0, width);
}
GPUBRIDGE_KERNEL(shuffle_mirror);

// Threads with in[i] < 0 exit; the rest write their warp's ballot of in[i] > 0, and any | all << 1.
extern "C" __global__ void warp_votes(const int32_t* in, uint64_t* ballots, uint32_t* verdicts) {
  const uint64_t i = thread_index();
  if (in[i] < 0) return;
  ballots[i] = __ballot_sync(kAllLanes, in[i]);
  const bool any = __any_sync(kAllLanes, in[i]);
  const bool all = __all_sync(kAllLanes, in[i]);
  verdicts[i] = any | all << 1;
}
GPUBRIDGE_KERNEL(warp_votes);
