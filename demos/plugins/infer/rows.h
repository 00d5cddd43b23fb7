// Runs one body for each row of a matrix: on a block of a GPU, or on a thread of the host.
//
// A body is `operator()(team, row)`. Member `team.rank()` takes every `team.size()`th column, and
// `team.sum(x)` adds across the members.
#pragma once

#include <gpubridge/op.h>

#include <algorithm>
#include <cstdlib>

namespace infer {

using Floats = gpubridge::OneOf<gpubridge::half, gpubridge::bfloat16, float>;

template <class Tensor>
using ElementOf = std::remove_const_t<typename Tensor::Element>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

struct Block {
  __device__ size_t rank() const { return threadIdx.x; }
  __device__ size_t size() const { return blockDim.x; }

  __device__ float sum(float value) const {
    __shared__ float sums[32];
    const unsigned lanes = gpubridge::warp_size();
    for (unsigned distance = lanes / 2; distance > 0; distance /= 2) {
      value += __shfl_xor_sync(gpubridge::kAllLanes, value, distance);
    }
    if (threadIdx.x % lanes == 0) sums[threadIdx.x / lanes] = value;
    __syncthreads();
    float total = 0;
    for (unsigned warp = 0; warp < blockDim.x / lanes; ++warp) total += sums[warp];
    __syncthreads();
    return total;
  }
};

template <class Body>
__global__ void rows_kernel(Body body) {
  body(Block{}, blockIdx.x);
}

#ifdef GPUBRIDGE_HOST
struct Alone {
  size_t rank() const { return 0; }
  size_t size() const { return 1; }
  float sum(float value) const { return value; }
};
#endif

template <class Body>
void for_each_row(gpubridge::Context& ctx, size_t rows, size_t columns, Body body) {
#ifdef GPUBRIDGE_HOST
  // As in the library, this variable has the host run the GPU's kernel, to test it.
  if (!std::getenv("GPUBRIDGE_HOST_KERNELS")) {
    ctx.enqueue([=](const gpubridge::host::Threads& threads) {
      const size_t tasks = std::min(threads.count(), rows);
      threads.parallel_for(tasks, [&](size_t task) {
        for (size_t row = task; row < rows; row += tasks) body(Alone{}, row);
      });
    });
    return;
  }
#endif
  // Whole warps, of either size.
  const auto threads = static_cast<unsigned>(std::clamp<size_t>((columns + 63) / 64, 1, 8) * 64);
  ctx.launch(rows_kernel<Body>, gpubridge::blocks(rows, 1), dim3(threads), body);
}

}  // namespace infer
