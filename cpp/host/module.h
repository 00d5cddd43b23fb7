#pragma once

#include "core/executor.h"

namespace gpubridge::host_platform {

struct Kernel final : core::Kernel {
  explicit Kernel(gpubridge_host_kernel make_task) : make_task(make_task) {}
  gpubridge_host_kernel make_task;
};

// `image` is a shared object, as gpubridge-build's `compile_module` makes.
std::unique_ptr<core::Module> load_module(rust::Slice<const uint8_t> image);

}  // namespace gpubridge::host_platform
