#pragma once

#include <cstddef>
#include <cstdint>

namespace gpubridge::nvshmem {

// Symmetric memory that a reduction fetches other PEs' elements into.
inline constexpr size_t kStagingBytes = size_t{8} << 20;
// The most for which that has room.
inline constexpr uint32_t kMaxPes = 8192;

}  // namespace gpubridge::nvshmem
