// The code in this folder is compiled once for each GPU platform, against that vendor's names.
#pragma once

#if defined(GPUBRIDGE_CUDA)
#include "cuda/driver.h"
#elif defined(GPUBRIDGE_ROCM)
#include "rocm/driver.h"
#else
#error "cpp/gpu is compiled for a GPU platform"
#endif

namespace gpubridge::gpu {

// Calls a function of the driver, and throws if it fails.
template <class Function, class... Arguments>
void call(const core::Symbol<Function>& symbol, Arguments... arguments) {
  const Status status = symbol.function(arguments...);
  if (status != kSuccess) throw_error(status, symbol.name);
}

}  // namespace gpubridge::gpu
