#include "mori/preconditions.h"

#include <strings.h>

#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <mori/utils/limits.hpp>
#include <string_view>

namespace gpubridge::gpu {
namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

// MORI takes one block of this size when it starts, and no argument sets it.
size_t reserved_bytes() {
  const std::string text = setting("MORI_SHMEM_HEAP_SIZE", "4G");
  char* unit = nullptr;
  const size_t count = std::strtoull(text.c_str(), &unit, 10);
  const std::pair<const char*, int> units[] = {{"", 0},    {"K", 10},  {"KB", 10},  {"KiB", 10},
                                               {"M", 20},  {"MB", 20}, {"MiB", 20}, {"G", 30},
                                               {"GB", 30}, {"GiB", 30}};
  for (const auto& [name, shift] : units) {
    if (std::isdigit(text[0]) && std::string_view(unit) == name && count <= SIZE_MAX >> shift) {
      return count << shift;
    }
  }
  throw Error(GPUBRIDGE_INVALID_ARGUMENT,
              "MORI_SHMEM_HEAP_SIZE is `" + text + "`, but must be a size such as 512M or 4G");
}

void check_memory(const Executor& executor, size_t heap_bytes) {
  // What MORI keeps of the block for itself, with room to spare.
  constexpr size_t kOverhead = 4096;
  const size_t reserved = reserved_bytes();
  const std::string fact = "MORI reserves " + std::to_string(reserved) + " bytes, but ";
  if (reserved < heap_bytes + kOverhead) {
    throw Error(GPUBRIDGE_INVALID_ARGUMENT, fact + "the heap needs " +
                                                std::to_string(heap_bytes + kOverhead) +
                                                "; raise MORI_SHMEM_HEAP_SIZE");
  }
  if (const size_t free = executor.free_memory(); free < reserved) {
    throw Error(GPUBRIDGE_OUT_OF_MEMORY,
                fact + std::to_string(free) + " are free; lower MORI_SHMEM_HEAP_SIZE");
  }
}

void check_modes() {
  if (strcasecmp(setting("MORI_SHMEM_MODE", "static_heap").c_str(), "static_heap") != 0) {
    throw Error(GPUBRIDGE_UNSUPPORTED, "only MORI's static heap maps peers; unset MORI_SHMEM_MODE");
  }
  // With these, MORI's kernels abort, or cannot reach every PE.
  for (const char* name : {"MORI_ENABLE_HOST_PROXY", "MORI_ENABLE_RAIL_ONLY", "MORI_DISABLE_P2P"}) {
    if (setting(name, "0") == "0") continue;
    throw Error(GPUBRIDGE_UNSUPPORTED, std::string(name) + " is not supported; unset it");
  }
}

bool has_rdma_device() {
  std::error_code absent;
  return !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent;
}

}  // namespace

void check_mori_preconditions(const Executor& executor, size_t heap_bytes, size_t size,
                              bool is_on_one_machine) {
  check_modes();
  check_memory(executor, heap_bytes);
  constexpr int kMost = mori::kMaxGpusPerNode;
  if (ordinal_of(executor.context()) >= kMost || (is_on_one_machine && size > kMost)) {
    throw Error(GPUBRIDGE_UNSUPPORTED, "MORI takes at most " + std::to_string(kMost) +
                                           " PEs and GPUs on a machine; use the `local` provider");
  }
  if (!is_on_one_machine && !has_rdma_device()) {
    throw Error(GPUBRIDGE_UNAVAILABLE,
                "MORI needs RDMA between machines, but /sys/class/infiniband lists no device");
  }
}

}  // namespace gpubridge::gpu
