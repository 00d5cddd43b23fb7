// Holds a GPU's stream up while work is queued behind it. That work then runs without gaps, so its
// time is the device's and not that of the calls which queued it.
#include <gpubridge/op.h>

#ifndef GPUBRIDGE_HOST

namespace {

__global__ void delay_kernel(uint64_t cycles) {
  const uint64_t start = clock64();
  while (clock64() - start < cycles) {
  }
}

void delay(gpubridge::Context& ctx, uint64_t cycles) {
  ctx.launch(delay_kernel, dim3(1), dim3(1), cycles);
}

GPUBRIDGE_OP("gpubridge.delay", delay);

}  // namespace

#endif
