// The requests that a symmetric-memory provider leaves to us.
//
// Only kernels of one thread ever wait, so a waiting PE leaves a GPU free for those that share it.
#include <gpubridge/op.h>

#include <algorithm>

#include "shmem/units.h"

namespace {

using gpubridge::shmem::Engine;
using gpubridge::shmem::for_own_units;
using gpubridge::shmem::kUnit;
using gpubridge::shmem::Request;

constexpr unsigned kThreads = 256;
constexpr size_t kMaxBlocks = 2048;

__global__ void control_kernel(gpubridge_shmem_state* state, Request request) {
  Engine(state).control(request);
}

__global__ void move_kernel(gpubridge_shmem_state* state, Request request) {
  move_own_units(Engine(state), request);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    reduce_kernel(gpubridge_shmem_state* state, Request request) {
  const Engine engine(state);
  if (engine.has_failed()) return;
  size_t begin, end;
  engine.share_of(request.bytes, begin, end);
  for_own_units(begin, end, [&](size_t offset, size_t bytes) {
    engine.reduce<kUnit / sizeof(T)>(static_cast<T*>(request.to) + offset / sizeof(T),
                                     bytes / sizeof(T), request.operation);
  });
}

void shmem(gpubridge::Context& ctx, uint64_t state_address, uint64_t request_address) {
  auto* state = reinterpret_cast<gpubridge_shmem_state*>(state_address);
  const Request& request = *reinterpret_cast<const Request*>(request_address);
  const bool is_collective = gpubridge::shmem::moves_data_collectively(request);
  const dim3 grid(static_cast<unsigned>(
      std::min((request.bytes + kUnit * kThreads - 1) / (kUnit * kThreads), kMaxBlocks)));
  const auto control = [&](const Request& step) {
    ctx.launch(control_kernel, dim3(1), dim3(1), state, step);
  };

  if (is_collective) control(gpubridge::shmem::opening_barrier(request));
  if (request.kind == GPUBRIDGE_SHMEM_ALL_REDUCE) {
    gpubridge::shmem::Reducible::visit(
        static_cast<gpubridge::DType>(request.dtype), [&](auto* type) {
          ctx.launch(reduce_kernel<std::remove_pointer_t<decltype(type)>>, grid, dim3(kThreads),
                     state, request);
        });
  } else {
    ctx.launch(move_kernel, grid, dim3(kThreads), state, request);
  }
  if (request.word || request.kind > GPUBRIDGE_SHMEM_GET) control(request);
}

GPUBRIDGE_OP("gpubridge.shmem", shmem);

// A driver loads a kernel at its first launch, and may wait for running kernels to do so. One of
// those could be another PE's, waiting for this launch. So all are loaded before any PE can wait.
void load_shmem_kernels([[maybe_unused]] gpubridge::Context& ctx) {
#if !defined(GPUBRIDGE_HOST)
  const auto load = [](auto* kernel) {
#if defined(GPUBRIDGE_ROCM)
    hipFuncAttributes attributes;
    gpubridge::check(hipFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel)));
#else
    cudaFuncAttributes attributes;
    gpubridge::check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel)));
#endif
  };
  load(control_kernel);
  load(move_kernel);
  for (int dtype = 0; dtype < GPUBRIDGE_DTYPE_COUNT; ++dtype) {
    gpubridge::shmem::Reducible::visit(static_cast<gpubridge::DType>(dtype), [&](auto* type) {
      load(reduce_kernel<std::remove_pointer_t<decltype(type)>>);
    });
  }
#endif
}

GPUBRIDGE_OP("gpubridge.load_shmem_kernels", load_shmem_kernels);

}  // namespace
