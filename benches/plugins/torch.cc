// The loops that compare/torch.rs times: calls from C++, with tensors that are made once.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/add.h>
#include <gpubridge/torch.h>

void add_loop(gpubridge::Context& ctx, gpubridge::In<float> a, gpubridge::In<float> b,
              gpubridge::Out<float> c, bool allocates, uint64_t count) {
  const auto loop = [=](const at::Tensor& a, const at::Tensor& b, at::Tensor& c) {
    for (uint64_t i = 0; i < count; ++i) {
      if (allocates) {
        at::add(a, b);
      } else {
        at::add_out(c, a, b);
      }
    }
  };
  gpubridge::run_torch(ctx, loop, a, b, c);
}
GPUBRIDGE_OP("torch_add_loop", add_loop);

// As C++ calls an operator that it knows only by name.
void boxed_add_loop(gpubridge::Context& ctx, gpubridge::In<float> a, gpubridge::In<float> b,
                    gpubridge::Out<float> c, bool allocates, uint64_t count) {
  const auto add =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::add", allocates ? "Tensor" : "out");
  const auto loop = [=](const at::Tensor& a, const at::Tensor& b, at::Tensor& c) {
    torch::jit::Stack stack;
    for (uint64_t i = 0; i < count; ++i) {
      torch::jit::push(stack, a, b, 1);
      if (!allocates) stack.emplace_back(c);
      add.callBoxed(stack);
      stack.clear();
    }
  };
  gpubridge::run_torch(ctx, loop, a, b, c);
}
GPUBRIDGE_OP("torch_boxed_add_loop", boxed_add_loop);
