// NVSHMEM's host library, opened on first use.
//
// It serves only to start, to allocate and to stop. Its calls on streams end the process on any
// error, wait without a deadline, and cannot be held back once PEs turn out to disagree, so
// kernels.cu drives its device library instead.
#pragma once

#include <nvshmem_host.h>

#include "core/dynamic_library.h"

namespace gpubridge::nvshmem {

struct Library {
  core::DynamicLibrary library{
      "libnvshmem_host.so." GPUBRIDGE_STRINGIFY(NVSHMEM_VENDOR_MAJOR_VERSION),
      "install NVSHMEM or NVIDIA's nvidia-nvshmem wheel, or name its folder in "
      "GPUBRIDGE_LIBRARY_PATH"};
  GPUBRIDGE_SYMBOL(get_version, nvshmemx_vendor_get_version_info);
  bool is_recent = check_version();

  GPUBRIDGE_SYMBOL(get_id, nvshmemx_get_uniqueid);
  GPUBRIDGE_SYMBOL(set_id, nvshmemx_set_attr_uniqueid_args);
  // What `nvshmemx_init_attr` and `nvshmem_finalize` call. The first of those exits on an error.
  GPUBRIDGE_SYMBOL(init, nvshmemid_hostlib_init_attr);
  GPUBRIDGE_SYMBOL(finalize, nvshmemid_hostlib_finalize);
  GPUBRIDGE_SYMBOL(status, nvshmemid_init_status);

  GPUBRIDGE_SYMBOL(rank, nvshmem_my_pe);
  GPUBRIDGE_SYMBOL(size, nvshmem_n_pes);
  GPUBRIDGE_SYMBOL(allocate, nvshmem_align);
  GPUBRIDGE_SYMBOL(free, nvshmem_free);
  GPUBRIDGE_SYMBOL(mapping, nvshmem_ptr);
  GPUBRIDGE_SYMBOL(barrier, nvshmem_barrier_all);

 private:
  bool check_version();
};

const Library& library();

}  // namespace gpubridge::nvshmem
