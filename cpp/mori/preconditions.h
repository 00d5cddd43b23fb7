#pragma once

#include "gpu/executor.h"

namespace gpubridge::gpu {

// Throws where starting MORI would end the process, or give a world that our kernels cannot use.
// `heap_bytes` is what will be allocated from it.
void check_mori_preconditions(const Executor& executor, size_t heap_bytes, size_t size,
                              bool is_on_one_machine);

}  // namespace gpubridge::gpu
