// Hands an op XLA's own stream and memory, so that code written against StreamExecutor runs as it
// is. Build with `link_runtime(Runtime::Xla)`, and call the op on `xla-host` or `xla-cuda`.
#pragma once

#include "gpubridge/context.h"
#include "xla/stream_executor/device_address.h"
#include "xla/stream_executor/stream.h"
#include "xla/stream_executor/stream_executor.h"

namespace gpubridge {

// The stream that the op queues work on, valid until its body returns. `parent()` is its executor.
inline stream_executor::Stream* xla_stream(Context& ctx) {
  void* stream = nullptr;
  const auto* error = ctx.call()->api->vendor_handle(ctx.call(), "stream_executor", &stream);
  if (error && error->kind == GPUBRIDGE_NOT_FOUND) {
    throw Error(GPUBRIDGE_UNSUPPORTED, "it needs XLA's stream; call it on xla-host or xla-cuda");
  }
  detail::check(error);
  return static_cast<stream_executor::Stream*>(stream);
}

// The same memory, as XLA names it. XLA has no read-only form, so it is the op that spares an `In`.
template <gpubridge_role Role, class T, int Rank>
auto xla_address(const Tensor<Role, T, Rank, false>& tensor) {
  static_assert(Role != GPUBRIDGE_HOST_IN && Role != GPUBRIDGE_HOST_OUT,
                "gpubridge: XLA takes host memory as a pointer");
  void* memory = const_cast<void*>(static_cast<const void*>(tensor.data()));
  const stream_executor::DeviceAddressBase address(memory, tensor.size_bytes());
  if constexpr (std::is_same_v<T, Any>) {
    return address;
  } else {
    return stream_executor::DeviceAddress<T>(address);
  }
}

// Throws if a call of XLA failed. The error's vendor code is Abseil's.
inline void check(const absl::Status& status) {
  if (status.ok()) return;
  const auto kind = absl::IsUnimplemented(status)       ? GPUBRIDGE_UNSUPPORTED
                    : absl::IsInvalidArgument(status)   ? GPUBRIDGE_INVALID_ARGUMENT
                    : absl::IsNotFound(status)          ? GPUBRIDGE_NOT_FOUND
                    : absl::IsResourceExhausted(status) ? GPUBRIDGE_OUT_OF_MEMORY
                                                        : GPUBRIDGE_VENDOR;
  throw Error(kind, "XLA: " + std::string(status.message()), status.raw_code());
}

// The same, where `value()` would abort.
template <class T>
T check(absl::StatusOr<T> result) {
  check(result.status());
  return *std::move(result);
}

}  // namespace gpubridge
