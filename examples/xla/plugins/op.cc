#include <gpubridge/op.h>
#include <gpubridge/xla.h>

#include "delay.h"

using namespace gpubridge;

void delay(Context& ctx, In<float> in, Out<float> out, uint64_t samples) {
  check(Delay(xla_stream(ctx), xla_address(in), xla_address(out), samples));
}
GPUBRIDGE_OP("delay", delay);
