// The state that NVSHMEM's device library reads, of which each device link has its own copy.
//
// NVSHMEM can keep such copies up to date, but it waits for the whole device to add a module's, and
// goes on writing to those of unloaded code. So it is told of one, the original, and
// bridge/src/shmem/nvshmem.rs has that copied to the others.
#pragma once

#include "core/executor.h"

namespace gpubridge::nvshmem {

void make_original_state(const core::Executor& executor);
// An `nvshmemx_device_lib_init_cb`. The second address is that of the GPU's own network driver.
void locate_original_state(void** state, void** network);
// NVSHMEM has finished writing it, so it can be copied.
void publish_original_state();
void drop_original_state();

}  // namespace gpubridge::nvshmem
