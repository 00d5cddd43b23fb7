// Open MPI's OpenSHMEM library, opened and initialised on first use.
#pragma once

#include <shmem.h>

#include <mutex>

#include "core/dynamic_library.h"
#include "gpubridge/shmem/abi.h"

// Open MPI's own. OpenSHMEM has no call that only serves other PEs, and its waits have no deadline.
extern "C" int opal_progress();

namespace gpubridge::openshmem {

#define GPUBRIDGE_OPENSHMEM(name) GPUBRIDGE_SYMBOL(name, shmem_##name)

struct Api {
  core::DynamicLibrary library{"liboshmem.so.40",
                               "install Open MPI 5 with OpenSHMEM, such as conda-forge's openmpi"};
  GPUBRIDGE_SYMBOL(progress, opal_progress);
  GPUBRIDGE_OPENSHMEM(init_thread);
  GPUBRIDGE_OPENSHMEM(my_pe);
  GPUBRIDGE_OPENSHMEM(n_pes);
  GPUBRIDGE_OPENSHMEM(align);
  GPUBRIDGE_OPENSHMEM(free);
  GPUBRIDGE_OPENSHMEM(ptr);
  GPUBRIDGE_OPENSHMEM(putmem);
  GPUBRIDGE_OPENSHMEM(getmem);
  GPUBRIDGE_OPENSHMEM(fence);
  GPUBRIDGE_OPENSHMEM(quiet);
  GPUBRIDGE_OPENSHMEM(barrier_all);
  GPUBRIDGE_OPENSHMEM(uint64_atomic_set);
  GPUBRIDGE_OPENSHMEM(uint64_atomic_add);
  GPUBRIDGE_OPENSHMEM(uint64_atomic_swap);
  GPUBRIDGE_OPENSHMEM(uint64_atomic_fetch_add);
  GPUBRIDGE_OPENSHMEM(uint64_atomic_fetch_and);
  GPUBRIDGE_OPENSHMEM(uint64_atomic_fetch_or);
  GPUBRIDGE_OPENSHMEM(uint64_atomic_fetch_xor);
  GPUBRIDGE_OPENSHMEM(uint64_atomic_compare_swap);
  GPUBRIDGE_OPENSHMEM(broadcast32);
  GPUBRIDGE_OPENSHMEM(fcollect32);
  GPUBRIDGE_OPENSHMEM(alltoall32);
  GPUBRIDGE_OPENSHMEM(int_sum_to_all);
  GPUBRIDGE_OPENSHMEM(int_min_to_all);
  GPUBRIDGE_OPENSHMEM(int_max_to_all);
  GPUBRIDGE_OPENSHMEM(long_sum_to_all);
  GPUBRIDGE_OPENSHMEM(long_min_to_all);
  GPUBRIDGE_OPENSHMEM(long_max_to_all);
  GPUBRIDGE_OPENSHMEM(float_sum_to_all);
  GPUBRIDGE_OPENSHMEM(double_sum_to_all);
};

// Throws if the library cannot be used.
const Api& api();

// Once in a process, with room for `heap_bytes` unless the user has chosen a size. The library can
// be initialised only once, so it is left to finalise itself when the process exits.
void initialise(size_t heap_bytes);

// Every call is made under this, which is cheaper than the library's own locks. A call that blocks
// serves other PEs meanwhile.
std::unique_lock<std::timed_mutex> lock();

// Over TCP, a put or get completes only while its target calls the library. From now on, one does.
void serve_in_background();

// A `gpubridge_shmem_remote`.
uint64_t reach_unmapped(const gpubridge_shmem_request* request);

}  // namespace gpubridge::openshmem
