// Symmetric memory from device code, on every platform. <gpubridge/shmem.h> gives a kernel its
// `Pe`.
#pragma once

#include "gpubridge/shmem/remote.h"

namespace gpubridge::shmem {

// This PE. A place on another is named by this PE's address of it, and that PE's rank.
//
// A wait that times out or loses its peer, or a rank out of range, fails the world: the call
// returns at once, later waits return false, later signals are not sent, and Rust gets the error
// instead of any result.
class Pe {
 public:
  // Native code on the host has no block whose other threads could run while it waits.
  __device__ explicit Pe(gpubridge_shmem_state* state, bool is_in_kernel = true)
      : state_(state), is_in_kernel_(is_in_kernel) {}

  __device__ int rank() const { return state_->rank; }
  __device__ int size() const { return state_->size; }
  __device__ bool has_failed() const {
    return *static_cast<volatile uint64_t*>(&state_->has_failed) != 0;
  }

  // An address for ordinary loads and stores, or null if only the calls below reach that PE.
  template <class T>
  __device__ T* direct(T* symmetric, int pe) const {
    char* heap = is_rank(pe) ? state_->heaps[pe] : nullptr;
    if (!heap) return nullptr;
    const auto offset = reinterpret_cast<const char*>(symmetric) - reinterpret_cast<char*>(state_);
    return reinterpret_cast<T*>(heap + offset);
  }

  // By the calling thread. A put may arrive late, unless a signal, `fence` or `quiet` follows it.
  template <class T>
  __device__ void put(T* to, const T* from, size_t count, int pe) const {
    if (T* mapped = direct(to, pe)) return detail::copy(mapped, from, count * sizeof(T));
    send({GPUBRIDGE_SHMEM_PUT, pe, to, from, count * sizeof(T), nullptr, 0, 0, 0, 0, 0, 0});
  }
  template <class T>
  __device__ void get(T* to, const T* from, size_t count, int pe) const {
    if (const T* mapped = direct(from, pe)) return detail::copy(to, mapped, count * sizeof(T));
    send({GPUBRIDGE_SHMEM_GET, pe, to, from, count * sizeof(T), nullptr, 0, 0, 0, 0, 0, 0});
  }

  // By all threads of a block together, with the same arguments. This is the fast way to move data.
  template <class T>
  __device__ void put_block(T* to, const T* from, size_t count, int pe) const {
    share_out(count * sizeof(T), direct(to, pe), [&](size_t offset, size_t bytes) {
      put(reinterpret_cast<char*>(to) + offset, reinterpret_cast<const char*>(from) + offset, bytes,
          pe);
    });
  }
  template <class T>
  __device__ void get_block(T* to, const T* from, size_t count, int pe) const {
    share_out(count * sizeof(T), direct(from, pe), [&](size_t offset, size_t bytes) {
      get(reinterpret_cast<char*>(to) + offset, reinterpret_cast<const char*>(from) + offset, bytes,
          pe);
    });
  }

  // Updates a signal after this thread's earlier puts to that PE, and its block's, have arrived.
  __device__ void signal(uint64_t* word, gpubridge_shmem_update update, uint64_t value, int pe,
                         uint64_t expected = 0) const {
    // A signal vouches for what came before it, which after a failure may be garbage.
    if (!has_failed()) change(word, update, value, pe, expected, /*fetches=*/false);
  }

  // The same, and returns what the signal held.
  __device__ uint64_t atomic(uint64_t* word, gpubridge_shmem_update update, uint64_t value, int pe,
                             uint64_t expected = 0) const {
    return has_failed() ? 0 : change(word, update, value, pe, expected, /*fetches=*/true);
  }

  // Earlier puts to each PE arrive before later ones.
  __device__ void fence() const { order(GPUBRIDGE_SHMEM_FENCE); }
  // Earlier puts have arrived.
  __device__ void quiet() const { order(GPUBRIDGE_SHMEM_QUIET); }

  // Until one of this PE's signals compares so with `value`. A timeout of 0 is the world's.
  __device__ bool wait(const uint64_t* word, gpubridge_shmem_comparison comparison, uint64_t value,
                       uint64_t timeout_ns = 0) const {
    return spin(kAnyPe, timeout_ns, [&] {
      const uint64_t found = detail::load(word);
      return comparison == GPUBRIDGE_SHMEM_EQUAL       ? found == value
             : comparison == GPUBRIDGE_SHMEM_NOT_EQUAL ? found != value
             : comparison == GPUBRIDGE_SHMEM_AT_LEAST  ? found >= value
                                                       : found <= value;
    });
  }

 protected:
  static constexpr int kAnyPe = -1;

  __device__ gpubridge_shmem_state& state() const { return *state_; }

  __device__ bool fail(gpubridge_shmem_failure failure, int pe) const {
    // The status first, since whoever sees the flag skips work, and must then find the error.
    if (!has_failed()) {
      detail::store(&state_->status->failure, failure | uint64_t{static_cast<uint32_t>(pe)} << 32);
      detail::store(&state_->has_failed, 1);
    }
    return false;
  }

  __device__ bool is_gone(int pe) const {
    return detail::load(reinterpret_cast<const uint64_t*>(state_->status + 1) + pe) != 0;
  }

  // The only signal that a PE may send once it has failed.
  __device__ void withdraw(uint64_t* word, uint64_t value, int pe) const {
    if (!is_gone(pe)) change(word, GPUBRIDGE_SHMEM_SET, value, pe, 0, /*fetches=*/false);
  }

  // Waits for something that `pe` will do.
  template <class Condition>
  __device__ bool spin(int pe, uint64_t timeout_ns, Condition&& is_met) const {
    if (!poll(pe, timeout_ns, is_met)) return false;
    // What a network wrote before the signal may need the runtime's help to become visible.
    if (kIsGpu && state_->has_unmapped_pes) order(GPUBRIDGE_SHMEM_WAIT);
    return true;
  }

  template <class Condition>
  __device__ bool poll(int pe, uint64_t timeout_ns, Condition&& is_met) const {
    // The clock and the status are slow to read, and most waits are over before they matter.
    constexpr int kQuickLooks = 2048;

    for (uint64_t start = 0, waited = 0;;) {
      for (int look = 0; look < (start && !kIsGpu ? 1 : kQuickLooks); ++look) {
        if (is_met()) return true;
      }
      if (has_failed()) return false;
      const uint64_t now = detail::now_ns();
      start = start ? start : now;
      waited = now - start;
      const uint64_t missing = pe == kAnyPe  ? detail::load(&state_->status->lost)
                               : is_gone(pe) ? pe + 1
                                             : 0;
      // It may have done its part just before it went.
      if (missing) return is_met() || fail(GPUBRIDGE_SHMEM_PE_GONE, static_cast<int>(missing - 1));
      if (waited > (timeout_ns ? timeout_ns : state_->timeout_ns)) {
        return is_met() ||
               fail(pe == kAnyPe ? GPUBRIDGE_SHMEM_SIGNAL_TIMED_OUT : GPUBRIDGE_SHMEM_PE_TIMED_OUT,
                    pe);
      }
      if (!kIsGpu) order(GPUBRIDGE_SHMEM_WAIT);
      if (is_in_kernel_) detail::let_block_run();
      detail::pause(waited, size());
    }
  }

 private:
#if defined(GPUBRIDGE_HOST)
  static constexpr bool kIsGpu = false;
#else
  static constexpr bool kIsGpu = true;
#endif

  __device__ bool is_rank(int pe) const { return pe >= 0 && pe < size(); }

  __device__ uint64_t send(const gpubridge_shmem_request& request) const {
    uint64_t found = 0;
    if (!is_rank(request.pe)) {
      fail(GPUBRIDGE_SHMEM_NO_SUCH_PE, request.pe);
    } else if (!detail::remote(*state_, request, found)) {
      fail(GPUBRIDGE_SHMEM_UNREACHABLE, request.pe);
    }
    return found;
  }

  __device__ uint64_t change(uint64_t* word, gpubridge_shmem_update update, uint64_t value, int pe,
                             uint64_t expected, bool fetches) const {
    // A network's atomics are not atomic with a processor's, so if any PE needs them, all use them.
    uint64_t* mapped = direct(word, pe);
    if (!mapped || state_->has_unmapped_pes) {
      fence();
      // Its bytes are those of the answer, without which a runtime may spare the round trip.
      return send({GPUBRIDGE_SHMEM_ATOMIC, pe, nullptr, nullptr, fetches ? sizeof *word : 0, word,
                   value, expected, static_cast<uint32_t>(update), 0, 0, 0});
    }
    if (fetches || update != GPUBRIDGE_SHMEM_SET) {
      return detail::update(mapped, update, value, expected);
    }
    detail::store(mapped, value);
    return 0;
  }

  __device__ void order(gpubridge_shmem_kind kind) const {
    detail::fence();
    if (!state_->has_unmapped_pes) return;
    send({static_cast<uint32_t>(kind), rank(), nullptr, nullptr, 0, nullptr, 0, 0, 0, 0, 0, 0});
  }

  // On a GPU each thread moves every n-th unit, so that a warp's accesses are adjacent. A CPU, or a
  // network, does better with one large copy.
  template <class Move>
  __device__ void share_out(size_t bytes, bool is_mapped, Move&& move) const {
    constexpr size_t kUnit = 16;
    const size_t thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    const size_t whole = kIsGpu && is_mapped ? bytes / kUnit * kUnit : 0;
    __syncthreads();
    for (size_t offset = thread * kUnit; offset < whole;
         offset += kUnit * blockDim.x * blockDim.y * blockDim.z) {
      move(offset, kUnit);
    }
    if (thread == 0 && whole < bytes) move(whole, bytes - whole);
    __syncthreads();
  }

  gpubridge_shmem_state* state_;
  bool is_in_kernel_;
};

}  // namespace gpubridge::shmem
