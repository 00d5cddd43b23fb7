#include "openshmem/collectives.h"

#include <algorithm>

#include "gpubridge/dtype.h"

namespace gpubridge::openshmem {

Collectives::Collectives() {
  for (Half& half : halves_) std::fill_n(half.sync, SHMEM_SYNC_SIZE, SHMEM_SYNC_VALUE);
}

bool Collectives::has(const gpubridge_shmem_request& request) {
  if (request.kind <= GPUBRIDGE_SHMEM_BARRIER || request.bytes == 0) return false;
  if (request.kind != GPUBRIDGE_SHMEM_ALL_REDUCE) {
    const auto to = reinterpret_cast<size_t>(request.to);
    return (to | reinterpret_cast<size_t>(request.from) | request.bytes) % 4 == 0;
  }
  const auto is = [&](auto element) { return request.dtype == dtype_of<decltype(element)>(); };
  return is(int32_t{}) || is(int64_t{}) ||
         (request.operation == GPUBRIDGE_SHMEM_SUM && (is(float{}) || is(double{})));
}

template <class T>
void Collectives::reduce(Reduce<T>* function, void* data, size_t bytes, int size) {
  for (size_t offset = 0; offset < bytes; offset += kChunkBytes) {
    T* chunk = static_cast<T*>(data) + offset / sizeof(T);
    const auto count = static_cast<int>(std::min(kChunkBytes, bytes - offset) / sizeof(T));
    Half& half = next_half();
    function(chunk, chunk, count, 0, 0, size, reinterpret_cast<T*>(half.work), half.sync);
  }
}

void Collectives::run(const gpubridge_shmem_request& request, int size) {
  const Api& shmem = api();
  const size_t words = request.bytes / 4;
  if (request.kind == GPUBRIDGE_SHMEM_BROADCAST) {
    return shmem.broadcast32.function(request.to, request.to, words, request.pe, 0, 0, size,
                                      next_half().sync);
  }
  if (request.kind != GPUBRIDGE_SHMEM_ALL_REDUCE) {
    const auto& copy =
        request.kind == GPUBRIDGE_SHMEM_ALL_GATHER ? shmem.fcollect32 : shmem.alltoall32;
    return copy.function(request.to, request.from, words, 0, 0, size, next_half().sync);
  }
  const auto with = [&](const auto& call) {
    reduce(call.function, request.to, request.bytes, size);
  };
  const auto with_one_of = [&](const auto& sum, const auto& min, const auto& max) {
    with(request.operation == GPUBRIDGE_SHMEM_SUM   ? sum
         : request.operation == GPUBRIDGE_SHMEM_MIN ? min
                                                    : max);
  };
  if (request.dtype == dtype_of<float>()) {
    with(shmem.float_sum_to_all);
  } else if (request.dtype == dtype_of<double>()) {
    with(shmem.double_sum_to_all);
  } else if (request.dtype == dtype_of<int32_t>()) {
    with_one_of(shmem.int_sum_to_all, shmem.int_min_to_all, shmem.int_max_to_all);
  } else {
    with_one_of(shmem.long_sum_to_all, shmem.long_min_to_all, shmem.long_max_to_all);
  }
}

bool Collectives::all_agree(bool answer, int size) {
  answer_ = answer;
  api().barrier_all.function();
  reduce(api().int_min_to_all.function, &answer_, sizeof answer_, size);
  return answer_ != 0;
}

}  // namespace gpubridge::openshmem
