// Thrust on the caller's stream and gpubridge's allocator. CUB takes `ctx.scratch(bytes).data()`.
#pragma once

#if !defined(GPUBRIDGE_CUDA) || !defined(__CUDACC__)
#error "Thrust needs nvcc: put this in a .cu file that is added with `cuda_file` or CUDA_SOURCES."
#endif

#include <thrust/execution_policy.h>

#include "gpubridge/context.h"

namespace gpubridge {

class ThrustAllocator {
 public:
  using value_type = char;

  explicit ThrustAllocator(Context& context) : context_(&context) {}

  char* allocate(std::ptrdiff_t bytes) { return context_->scratch<char>(bytes).data(); }
  // Thrust calls this from destructors. Scratch that is not released goes when the call ends.
  void deallocate(char* memory, size_t) noexcept {
    gpubridge_call* call = context_->call();
    call->api->release(call, memory);
  }

 private:
  Context* context_;
};

// For example `thrust::sort(gpubridge::thrust_policy(ctx), keys, keys + n)`. An algorithm that
// returns a value to the host waits for the stream, so its op is declared `blocking()`.
inline auto thrust_policy(Context& context) {
  return thrust::cuda::par_nosync(ThrustAllocator(context)).on(context.stream());
}

}  // namespace gpubridge
