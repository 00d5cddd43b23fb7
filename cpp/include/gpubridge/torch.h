// libtorch inside an op. Build with `link_runtime(Runtime::Torch)`, and include the operators that
// you call, such as <ATen/ops/mul.h>.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>

#include <tuple>

#include "gpubridge/detail/torch_types.h"
#include "gpubridge/op.h"

#if defined(GPUBRIDGE_CUDA)
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#elif !defined(GPUBRIDGE_HOST)
#error "gpubridge: libtorch runs on the host and on CUDA; use host_file and cuda_file"
#endif

namespace gpubridge {

// The op's device, as libtorch names it.
inline c10::Device torch_device([[maybe_unused]] const Context& ctx) {
#if defined(GPUBRIDGE_CUDA)
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(ctx.device())};
#else
  return c10::kCPU;
#endif
}

namespace detail {

template <gpubridge_role Role, class T, int Rank, bool Strided>
at::Tensor to_torch(const Context& ctx, const Tensor<Role, T, Rank, Strided>& tensor) {
  static_assert(Role != GPUBRIDGE_HOST_IN && Role != GPUBRIDGE_HOST_OUT,
                "gpubridge: queued work cannot use a Rust slice");
  c10::SmallVector<int64_t, 8> shape, strides;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    shape.push_back(tensor.shape(axis));
    strides.push_back(tensor.stride(axis));
  }
  const c10::Device device = torch_device(ctx);
  return at::for_blob(tensor.value().data, shape)
      .strides(strides)
      .options(at::TensorOptions(device).dtype(kTorchTypes[tensor.dtype()]))
      .target_device(device)
      .make_tensor();
}

#if defined(GPUBRIDGE_CUDA)
inline c10::cuda::CUDAStream torch_stream(const Context& ctx) {
  if (ctx.is_capturing()) {
    throw Error(GPUBRIDGE_NOT_CAPTURABLE,
                "a graph cannot keep the memory that libtorch allocates inside an op; register the "
                "code with TORCH_LIBRARY, and call it as a `torch::Operator`");
  }
  return c10::cuda::getStreamFromExternal(ctx.stream(), torch_device(ctx).index());
}
#endif

}  // namespace detail

// Calls `work` with an at::Tensor over each of `tensors`, in the stream's order and in inference
// mode. Nothing is copied. `work` must not write an `In`, or keep any of them.
//
// On the host it runs after the body has returned, so it captures by value, and if it throws, the
// device faults. Check shapes in the body.
template <class Work, class... Tensors>
void run_torch(Context& ctx, Work work, const Tensors&... tensors) {
  const c10::InferenceMode inference;
  auto viewed = std::make_tuple(detail::to_torch(ctx, tensors)...);
#if defined(GPUBRIDGE_CUDA)
  const c10::cuda::CUDAStreamGuard guard(detail::torch_stream(ctx));
  std::apply(work, viewed);
#else
  ctx.enqueue([work = std::move(work), viewed = std::move(viewed)] {
    const c10::InferenceMode inference;
    auto arguments = viewed;
    std::apply(work, arguments);
  });
#endif
}

// Calls `queue` at once with the memory of a contiguous at::Tensor, for `ctx.launch`, `ctx.gemm` or
// `ctx.copy`. libtorch does not reuse the memory until the work that `queue` queues has run.
template <class T, class Queue>
void with_torch_memory(Context& ctx, const at::Tensor& tensor, Queue&& queue) {
  if (tensor.device() != torch_device(ctx) || !tensor.is_contiguous() ||
      tensor.scalar_type() != detail::kTorchTypes[dtype_of<T>()]) {
    throw Error(GPUBRIDGE_INVALID_ARGUMENT,
                c10::str("expected a contiguous tensor of ", name_of(dtype_of<T>()), " on ",
                         torch_device(ctx), ", got a ", tensor.toString(), " of shape ",
                         tensor.sizes(), " and strides ", tensor.strides()));
  }
  const InOut<T> memory(static_cast<T*>(tensor.data_ptr()), tensor.numel());
#if defined(GPUBRIDGE_CUDA)
  c10::cuda::CUDACachingAllocator::recordStream(tensor.storage().data_ptr(),
                                                detail::torch_stream(ctx));
  queue(memory);
#else
  const auto hold = [&] { ctx.enqueue([tensor] {}); };
  try {
    queue(memory);
  } catch (...) {
    hold();
    throw;
  }
  hold();
#endif
}

}  // namespace gpubridge
