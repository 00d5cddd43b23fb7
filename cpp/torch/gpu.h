// The CUDA half, which only a build with CUDA has.
#pragma once

#include <c10/util/FunctionRef.h>

#include "torch/bridge.h"

namespace gpubridge::libtorch {

class Gpu {
 public:
  virtual ~Gpu() = default;
  // Does `work` with the place's device, stream and pool as libtorch's current ones.
  virtual void run(const Place& place, c10::function_ref<void()> work) const = 0;
  virtual void retain_pool(const Place& place) const = 0;
  virtual void release_pool(const Place& place) const = 0;
};

// Returns true, to initialise a static with.
bool register_gpu(const Gpu* gpu);

}  // namespace gpubridge::libtorch
