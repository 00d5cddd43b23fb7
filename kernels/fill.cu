// Fills with a 64-bit pattern, which drivers do not offer.
#include <gpubridge/op.h>

#include <algorithm>

namespace {

#if defined(GPUBRIDGE_HOST)

void fill64(gpubridge::Context& ctx, gpubridge::Out<uint64_t> memory, uint64_t pattern) {
  ctx.enqueue([=] { std::fill_n(memory.data(), memory.size(), pattern); });
}

#else

constexpr unsigned kThreads = 256;
constexpr unsigned kPerThread = 4;

__global__ void fill_kernel(uint64_t* memory, size_t count, uint64_t pattern) {
  size_t i = size_t{blockIdx.x} * kThreads * kPerThread + threadIdx.x;
  for (unsigned step = 0; step < kPerThread && i < count; ++step, i += kThreads)
    memory[i] = pattern;
}

void fill64(gpubridge::Context& ctx, gpubridge::Out<uint64_t> memory, uint64_t pattern) {
  ctx.launch(fill_kernel, gpubridge::blocks(memory.size(), kThreads * kPerThread), dim3(kThreads),
             memory.data(), memory.size(), pattern);
}

#endif

GPUBRIDGE_OP("gpubridge.fill64", fill64);

}  // namespace
