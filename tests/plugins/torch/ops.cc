#include <ATen/ops/full.h>
#include <ATen/ops/mm.h>
#include <gpubridge/torch.h>

using gpubridge::Context;

void product(Context& ctx, gpubridge::StridedIn<float, 2> a, gpubridge::Out<float, 2> c) {
  const auto work = [](const at::Tensor& a, at::Tensor& c) { at::mm_out(c, a, a.t()); };
  gpubridge::run_torch(ctx, work, a, c);
}
GPUBRIDGE_OP("torch.gram", product);

void sevens(Context& ctx, gpubridge::Out<float> to) {
  // On the host, or else a blocking upload, so that it is ready on any stream.
  const at::Tensor made = at::full({static_cast<int64_t>(to.size())}, 7.0f, at::kFloat)
                              .to(gpubridge::torch_device(ctx));
  gpubridge::with_torch_memory<float>(ctx, made, [&](auto from) { ctx.copy(to, from); });
}
GPUBRIDGE_OP("torch.sevens", sevens);
