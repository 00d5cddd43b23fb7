#pragma once

#include "core/shmem.h"

namespace gpubridge::host_platform {

// Does a request on this thread, for the PE whose heap starts with `state`.
void execute_shmem_request(gpubridge_shmem_state* state, const gpubridge_shmem_request& request);

}  // namespace gpubridge::host_platform
