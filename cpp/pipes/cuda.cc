// TensorPipe's CUDA channels, which are in libtorch_cuda.
#include <tensorpipe/tensorpipe_cuda.h>

#include "pipes/routes.h"

namespace gpubridge::pipes {
namespace {

void add_channels(Routes& routes) {
  namespace channel = tensorpipe::channel;
  routes.add("cuda_xth", 400, channel::cuda_xth::create);
  routes.add("cuda_ipc", 300, channel::cuda_ipc::create);
  routes.add("cuda_gdr", 200, [] { return channel::cuda_gdr::create(); });
  routes.add("cuda_basic", 100,
             [] { return channel::cuda_basic::create(channel::basic::create()); });
}

tensorpipe::Buffer buffer(size_t address, size_t stream) {
  return tensorpipe::CudaBuffer{reinterpret_cast<void*>(address),
                                reinterpret_cast<cudaStream_t>(stream)};
}

[[maybe_unused]] const bool registered = register_cuda_support({add_channels, buffer});

}  // namespace
}  // namespace gpubridge::pipes
