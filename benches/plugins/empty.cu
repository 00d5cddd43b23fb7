#include <gpubridge/kernel.h>

extern "C" __global__ void empty(const float*, const float*, float*) {}
GPUBRIDGE_KERNEL(empty);
