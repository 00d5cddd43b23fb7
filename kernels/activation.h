#pragma once

#include <gpubridge/op.h>

#include <cmath>

namespace gpubridge::kernels {

template <class Real>
__device__ Real activate(Real x, uint8_t activation) {
  switch (activation) {
    case GPUBRIDGE_RELU:
      return x < 0 ? Real(0) : x;  // keeps NaN
    case GPUBRIDGE_GELU:
      return Real(0.5) * x * std::erfc(x * Real(-0.70710678118654752440));
    case GPUBRIDGE_GELU_TANH:
      return x / (1 + std::exp(Real(-1.59576912160573071176) * (x + Real(0.044715) * x * x * x)));
    default:
      return x;
  }
}

}  // namespace gpubridge::kernels
