// What the `mori` provider shares with the files whose kernels use it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpubridge::shmem::detail {

// Follows each PE's heap. The network card reaches only MORI's memory, so other data passes here.
struct MoriStaging {
  static constexpr size_t kSlots = 256;
  static constexpr size_t kSlotBytes = 16 << 10;

  uint32_t is_taken[kSlots];
  alignas(256) char slots[kSlots][kSlotBytes];
};

// The program's list of every copy of MORI's `globalGpuStates`. An op gets it as the vendor handle
// called "mori". MORI's own list cannot forget an unloaded library, nor fill in a late one.
struct MoriRegistry {
  // `state` is on the current device. It is filled in now if MORI is running, or else when it is.
  void (*add)(const void* owner, size_t state);
  void (*remove)(const void* owner);
};

}  // namespace gpubridge::shmem::detail
