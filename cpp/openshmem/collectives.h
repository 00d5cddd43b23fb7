// The runtime's own collectives, for jobs in which some PEs are reached over a network.
#pragma once

#include "openshmem/runtime.h"

namespace gpubridge::openshmem {

// The symmetric memory that they work in. Successive calls take turns with its two halves, since a
// PE may leave one call while another is still in it.
class Collectives {
 public:
  // Every PE makes one, and passes a barrier before it is used.
  Collectives();

  // Whether the runtime has this one, with our meaning. It lacks narrow and unsigned types and odd
  // lengths, and leaves open what a NaN does to a minimum.
  static bool has(const gpubridge_shmem_request& request);

  // Every PE is sure to come, with the same request. The caller holds the lock.
  void run(const gpubridge_shmem_request& request, int size);

  // Whether every PE says yes. The caller holds the lock.
  bool all_agree(bool answer, int size);

 private:
  static constexpr size_t kChunkBytes = 1 << 20;

  struct Half {
    long sync[SHMEM_SYNC_SIZE];
    long work[kChunkBytes / sizeof(long) / 2 + 1 + SHMEM_REDUCE_MIN_WRKDATA_SIZE];
  };

  template <class T>
  using Reduce = void(T*, const T*, int, int, int, int, T*, long*);
  template <class T>
  void reduce(Reduce<T>* function, void* data, size_t bytes, int size);

  Half& next_half() { return halves_[calls_++ % 2]; }

  Half halves_[2];
  size_t calls_ = 0;
  int answer_ = 0;
};

}  // namespace gpubridge::openshmem
