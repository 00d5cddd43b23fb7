// Every copy of MORI's `globalGpuStates`: one in each file, library and module that has kernels for
// symmetric memory. <gpubridge/rocm/mori.h> defines them.
#pragma once

#include "core/executor.h"

namespace gpubridge::gpu {

inline constexpr const char* kMoriStateName = "_ZN4mori5shmem15globalGpuStatesE";

// As `MoriRegistry` describes.
void add_mori_state(const void* owner, core::Address state);
void remove_mori_states(const void* owner);

// MORI is running on the current device: fills in its copies, and those that are added later.
void start_filling_mori_states();
void stop_filling_mori_states();

}  // namespace gpubridge::gpu
