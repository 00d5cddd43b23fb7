// Kernels that use shared memory and barriers.
#include <gpubridge/kernel.h>

#include <cstdint>

constexpr unsigned kTile = 16;

// out = the transpose of `in`, which is rows x columns; 16 x 16 threads, grid x over columns.
extern "C" __global__ void __launch_bounds__(kTile* kTile)
    transpose(const float* in, float* out, uint32_t rows, uint32_t columns) {
  __shared__ float tile[kTile][kTile + 1];
  const unsigned top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  const unsigned x = threadIdx.x, y = threadIdx.y;
  if (top + y < rows && left + x < columns) tile[y][x] = in[uint64_t{top + y} * columns + left + x];
  __syncthreads();
  if (left + y < columns && top + x < rows) out[uint64_t{left + y} * rows + top + x] = tile[x][y];
}
GPUBRIDGE_KERNEL(transpose);

// sums[b] = the sum of block b's part of in[0..n); 2^k threads, 4 bytes of shared memory for each.
extern "C" __global__ void block_sums(const int32_t* in, int32_t* sums, uint64_t n) {
  int32_t* partial = gpubridge::dynamic_shared<int32_t>();
  const uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  partial[threadIdx.x] = i < n ? in[i] : 0;
  for (unsigned reach = blockDim.x / 2; reach > 0; reach /= 2) {
    __syncthreads();
    if (threadIdx.x < reach) partial[threadIdx.x] += partial[threadIdx.x + reach];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}
GPUBRIDGE_KERNEL(block_sums);

// out[3b..3b + 3) = how many, whether all, and whether any of block b's part of in[0..n) are not 0.
extern "C" __global__ void block_votes(const int32_t* in, int32_t* out, uint64_t n) {
  const uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const int count = __syncthreads_count(in[i]);
  const int all = __syncthreads_and(in[i]);
  const int any = __syncthreads_or(in[i]);
  if (threadIdx.x == 0) reinterpret_cast<int3*>(out)[blockIdx.x] = make_int3(count, !!all, !!any);
}
GPUBRIDGE_KERNEL(block_votes);

// Half of each warp waits at a barrier and half for the whole warp. It would hang a GPU.
extern "C" __global__ void diverge() {
  if (threadIdx.x % 2) {
    __syncthreads();
  } else {
    __syncwarp();
  }
}
GPUBRIDGE_KERNEL(diverge);
