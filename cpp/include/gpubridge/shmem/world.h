// Symmetric memory from an op's body: the calls of Rust's `shmem::World`, in the stream's order.
#pragma once

#include "gpubridge/context.h"
#include "gpubridge/parameters.h"
#include "gpubridge/shmem/abi.h"

namespace gpubridge::shmem {

// Valid until the body returns. Rust checks each call's ranks and ranges.
class World {
 public:
  // The world whose heap holds `symmetric`. Throws if there is none.
  World(gpubridge_call* call, const void* symmetric) : call_(call), symmetric_(symmetric) {
    gpubridge::detail::check(call->api->shmem_world(call, symmetric, &rank_, &size_));
  }

  int rank() const { return rank_; }
  int size() const { return size_; }

  template <class T>
  void put(T* to, const T* from, size_t count, int pe) const {
    submit(transfer(GPUBRIDGE_SHMEM_PUT, to, from, count, pe));
  }
  template <class T>
  void get(T* to, const T* from, size_t count, int pe) const {
    submit(transfer(GPUBRIDGE_SHMEM_GET, to, from, count, pe));
  }
  template <class T>
  void put_signal(T* to, const T* from, size_t count, uint64_t* word, gpubridge_shmem_update update,
                  uint64_t value, int pe) const {
    submit(on_word(transfer(GPUBRIDGE_SHMEM_PUT, to, from, count, pe), word, update, value));
  }
  void signal(uint64_t* word, gpubridge_shmem_update update, uint64_t value, int pe) const {
    submit(on_word(request(GPUBRIDGE_SHMEM_ATOMIC, pe), word, update, value));
  }
  void wait(uint64_t* word, gpubridge_shmem_comparison comparison, uint64_t value) const {
    submit(on_word(request(GPUBRIDGE_SHMEM_WAIT), word, comparison, value));
  }
  void fence() const { submit(request(GPUBRIDGE_SHMEM_FENCE)); }
  void quiet() const { submit(request(GPUBRIDGE_SHMEM_QUIET)); }
  void barrier() const { submit(request(GPUBRIDGE_SHMEM_BARRIER)); }

  template <class T>
  void broadcast(T* data, size_t count, int root) const {
    submit(transfer(GPUBRIDGE_SHMEM_BROADCAST, data, data, count, root));
  }
  template <class T>
  void all_gather(T* to, const T* from, size_t count_per_pe) const {
    submit(transfer(GPUBRIDGE_SHMEM_ALL_GATHER, to, from, count_per_pe, 0));
  }
  template <class T>
  void all_to_all(T* to, const T* from, size_t count_per_pe) const {
    submit(transfer(GPUBRIDGE_SHMEM_ALL_TO_ALL, to, from, count_per_pe, 0));
  }
  template <class T>
  void all_reduce(T* data, size_t count, gpubridge_shmem_reduction reduction) const {
    gpubridge_shmem_request reduce = transfer(GPUBRIDGE_SHMEM_ALL_REDUCE, data, data, count, 0);
    reduce.operation = reduction;
    submit(reduce);
  }

 private:
  static gpubridge_shmem_request request(gpubridge_shmem_kind kind, int pe = 0) {
    gpubridge_shmem_request request{};
    request.kind = kind;
    request.pe = pe;
    return request;
  }

  template <class T>
  static gpubridge_shmem_request transfer(gpubridge_shmem_kind kind, T* to, const T* from,
                                          size_t count, int pe) {
    gpubridge_shmem_request transfer = request(kind, pe);
    transfer.to = to;
    transfer.from = from;
    // A size that overflows is in no heap.
    transfer.bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    transfer.dtype = dtype_of<T>();
    return transfer;
  }

  static gpubridge_shmem_request on_word(gpubridge_shmem_request request, uint64_t* word,
                                         uint32_t operation, uint64_t value) {
    request.word = word;
    request.operation = operation;
    request.value = value;
    return request;
  }

  void submit(const gpubridge_shmem_request& request) const {
    gpubridge::detail::check(call_->api->shmem_submit(call_, symmetric_, &request));
  }

  gpubridge_call* call_;
  const void* symmetric_;
  int32_t rank_ = 0;
  int32_t size_ = 0;
};

// A parameter, such as `Symmetric<InOut<float>>`, that takes only memory from a world's heap.
template <class Tensor>
class Symmetric : public Tensor {
 public:
  Symmetric(gpubridge_call* call, const gpubridge_value& value)
      : Tensor(value), world_(call, value.data) {}
  const World& world() const { return world_; }

 private:
  World world_;
};

// A parameter for Rust's `&Signals`, which are only ever updated and waited for, never plainly
// read.
class Signals : public Symmetric<In<uint64_t>> {
 public:
  using Symmetric::Symmetric;
  uint64_t* data() const { return const_cast<uint64_t*>(Symmetric::data()); }
};

}  // namespace gpubridge::shmem

namespace gpubridge::detail {

template <class Tensor>
struct Parameter<shmem::Symmetric<Tensor>> : Parameter<Tensor> {
  static auto read(gpubridge_call* call, const gpubridge_value* value) {
    return shmem::Symmetric<Tensor>(call, *value);
  }
};

template <>
struct Parameter<shmem::Signals> : Parameter<In<uint64_t>> {
  static auto read(gpubridge_call* call, const gpubridge_value* value) {
    return shmem::Signals(call, *value);
  }
};

}  // namespace gpubridge::detail
