// C = activation(beta * C + bias): the part of a GEMM that a BLAS library could not fuse, and all
// of one whose k is 0.
#include <gpubridge/op.h>

#include <algorithm>

#include "activation.h"

namespace {

using Floats = gpubridge::OneOf<gpubridge::half, gpubridge::bfloat16, float, double>;

struct Shape {
  size_t m, n, rows;  // `rows` counts the whole batch
  size_t leading, stride;
};

template <class T>
__global__ void epilogue_kernel(T* c, const T* bias, Shape shape, double beta, uint8_t activation) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const size_t column = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (column >= shape.n) return;
  const Real offset = bias ? static_cast<Real>(bias[column]) : 0;
  for (size_t row = blockIdx.y; row < shape.rows; row += gridDim.y) {
    T& element = c[row / shape.m * shape.stride + row % shape.m * shape.leading + column];
    const Real scaled = beta == 0 ? 0 : static_cast<Real>(beta) * static_cast<Real>(element);
    element = static_cast<T>(gpubridge::kernels::activate(scaled + offset, activation));
  }
}

void gemm_epilogue(gpubridge::Context& ctx, gpubridge::InOut<Floats> c,
                   std::optional<gpubridge::In<Floats>> bias, size_t m, size_t n, size_t batch,
                   size_t leading, size_t stride, double beta, uint8_t activation) {
  constexpr unsigned kThreads = 256;
  constexpr size_t kMaxBlockRows = 4096;
  const Shape shape{m, n, m * batch, leading, stride};
  const dim3 grid(gpubridge::blocks(n, kThreads).x,
                  static_cast<unsigned>(std::min(shape.rows, kMaxBlockRows)));
  c.visit([&](auto typed) {
    using T = typename decltype(typed)::Element;
    ctx.launch(epilogue_kernel<T>, grid, dim3(kThreads), typed.data(),
               bias ? static_cast<const T*>(bias->data()) : nullptr, shape, beta, activation);
  });
}

GPUBRIDGE_OP("gpubridge.gemm_epilogue", gemm_epilogue);

}  // namespace
