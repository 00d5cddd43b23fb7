#include <gpubridge/op.h>

#include "nvshmem/kernels.h"
#include "nvshmem/network_kernels.h"

namespace gpubridge::nvshmem {
namespace {

constexpr size_t kGatherBlocks = 128;

// All that one thread does: a put or a get, which is then one message, and any signal or wait.
__global__ void control_kernel(State* state, Request request) {
  const Engine engine(state);
  if (request.kind <= GPUBRIDGE_SHMEM_GET && request.bytes > 0 && !engine.has_failed()) {
    engine.move(request, 0, request.bytes);
  }
  engine.control(request);
}

__global__ void mapped_put_kernel(State* state, Request request) {
  move_own_units(Engine(state), request);
}

template <class Kernel, class... Arguments>
void run(cudaStream_t stream, Kernel* kernel, size_t blocks, unsigned threads,
         Arguments... arguments) {
  void* pointers[] = {&arguments...};
  check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(blocks), dim3(threads),
                         pointers, 0, stream));
}

template <class Use>
void with_reduce_kernel(uint32_t dtype, Use&& use) {
  shmem::Reducible::visit(static_cast<DType>(dtype), [&](auto* type) {
    use(reduce_kernel<std::remove_pointer_t<decltype(type)>>);
  });
}

}  // namespace

void launch(cudaStream_t stream, State* state, char* staging, const Request& request) {
  if (!shmem::moves_data_collectively(request))
    return run(stream, control_kernel, 1, 1, state, request);
  run(stream, control_kernel, 1, 1, state, shmem::opening_barrier(request));
  if (request.kind == GPUBRIDGE_SHMEM_ALL_REDUCE) {
    with_reduce_kernel(request.dtype, [&](auto* kernel) {
      run(stream, kernel, kReduceBlocks, kThreads, state, staging, request);
    });
  } else {
    run(stream, gather_kernel, kGatherBlocks, kThreads, state, request);
  }
  run(stream, control_kernel, 1, 1, state, request);
}

void launch_mapped_put(cudaStream_t stream, State* state, const Request& request) {
  if (request.bytes > 0) run(stream, mapped_put_kernel, kGatherBlocks, kThreads, state, request);
}

void load_kernels() {
  const auto load = [](auto* kernel) {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel)));
  };
  load(control_kernel);
  load(mapped_put_kernel);
  load(gather_kernel);
  for (uint32_t dtype = 0; dtype < GPUBRIDGE_DTYPE_COUNT; ++dtype) with_reduce_kernel(dtype, load);
}

}  // namespace gpubridge::nvshmem
