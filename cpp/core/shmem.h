// What a symmetric-memory provider implements. The rules in core/executor.h hold here too.
#pragma once

#include "core/plugins.h"
#include "gpubridge/shmem/abi.h"

namespace gpubridge::core {

// Defined by the bridge, in bridge/src/ffi/shmem.rs.
struct Bootstrap;
struct ShmemLayout;
struct ShmemSettings;

// One PE: its heap, and its connections to the others. Rust divides the heap up, checks every
// request, and runs a PE's collectives one at a time.
class Shmem {
 public:
  // Frees the heap. No work uses it, and on one machine every other PE has disconnected or died.
  virtual ~Shmem() = default;

  virtual ShmemLayout layout() const = 0;

  // Queues the request, or returns false to leave it to the kernels in kernels/shmem.cu.
  virtual bool submit(const Stream& stream, const gpubridge_shmem_request& request) const = 0;

  // The runtime's own barrier, on the host. It is called once, and only in a job on several
  // machines.
  virtual void synchronize_all() const {}

  // Every PE calls this after a barrier, unless the world has failed or is only dropped.
  virtual void finalize() const {}
  // Lets go of the other PEs' heaps. No work uses them, and none is queued after this.
  virtual void disconnect() const noexcept {}
};

// Its kind is "shmem." and its name.
class ShmemProvider : public Plugin {
 public:
  // Every PE calls this. The heap need not be zeroed.
  virtual std::unique_ptr<Shmem> join(const ShmemSettings& settings,
                                      const Bootstrap& bootstrap) const = 0;
};

std::unique_ptr<ShmemProvider> create_shmem_provider(rust::Str platform, rust::Str name,
                                                     const Executor& executor);

}  // namespace gpubridge::core
