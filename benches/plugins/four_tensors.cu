// Bodies with four tensors, each as an op and in a C++ loop. LINKAGE tells the two builds apart.
#include <gpubridge/op.h>

#include <stdexcept>

namespace {

using gpubridge::Context;
using Input = gpubridge::In<float, 2>;
using Output = gpubridge::Out<float, 2>;
using Body = void (*)(Context&, Input, Input, Input, Output);

__global__ void touch_nothing(const float*, const float*, const float*, float*) {}

void check(Context&, Input a, Input b, Input c, Output d) {
  if (a.size() != d.size() || b.size() != d.size() || c.size() != d.size()) {
    throw std::invalid_argument("the tensors differ in size");
  }
}

void launch(Context& ctx, Input a, Input b, Input c, Output d) {
  check(ctx, a, b, c, d);
  ctx.launch(touch_nothing, dim3(1), dim3(1), a.data(), b.data(), c.data(), d.data());
}

template <Body kBody>
void repeat(Context& ctx, Input a, Input b, Input c, Output d, uint64_t count) {
  // Volatile, so that every call is made.
  const volatile Body body = kBody;
  while (count-- > 0) body(ctx, a, b, c, d);
}

}  // namespace

GPUBRIDGE_OP(LINKAGE "_check", check);
GPUBRIDGE_OP(LINKAGE "_launch", launch);
GPUBRIDGE_OP(LINKAGE "_check_loop", repeat<check>);
GPUBRIDGE_OP(LINKAGE "_launch_loop", repeat<launch>);
