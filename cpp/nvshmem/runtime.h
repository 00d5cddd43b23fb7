// NVSHMEM's life in a process: one PE at a time, started and stopped within a deadline.
#pragma once

#include <chrono>
#include <functional>

#include "core/shmem.h"

namespace gpubridge::nvshmem {

class Runtime {
 public:
  // Every PE calls this.
  Runtime(const core::Executor& executor, const core::ShmemSettings& settings,
          const core::Bootstrap& bootstrap);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  // These are collective.
  char* allocate(size_t bytes) const;
  void barrier() const;
  // Without this, NVSHMEM and its heap stay until the process ends, and it cannot start again.
  void stop(char* allocation) const;

 private:
  void require_usable_device() const;
  void within_deadline(const char* what, std::function<void()> work) const;

  const core::Executor& executor_;
  const std::chrono::nanoseconds timeout_;
};

}  // namespace gpubridge::nvshmem
