// plugins/scale.cu
#include <gpubridge/op.h>

__global__ void scale_kernel(const float* x, float* y, float factor, size_t n) {
  size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) y[i] = factor * x[i];
}

void scale(gpubridge::Context& ctx, gpubridge::In<float> x, gpubridge::Out<float> y, float factor) {
  if (x.size() != y.size()) throw std::invalid_argument("x and y differ in length");
  ctx.launch(scale_kernel, gpubridge::blocks(x.size(), 256), dim3(256), x.data(), y.data(), factor, x.size());
}
GPUBRIDGE_OP("scale", scale);
