// Atomics and fences. A thread that repeats them lets the rest of its block run, in case it is
// waiting for one of them.
#ifndef GPUBRIDGE_HOST_ATOMICS_H_
#define GPUBRIDGE_HOST_ATOMICS_H_

#include <gpubridge/host/block.h>

#include <type_traits>

#pragma GCC visibility push(hidden)

namespace gpubridge::host::detail {

// Only the address decides an atomic's type; operands convert to it.
template <class T>
using Operand = std::remove_cv_t<T>;

// Stronger than a GPU's relaxed atomics, since ThreadSanitizer does not understand fences.
inline constexpr int kAtomicOrder = __ATOMIC_ACQ_REL;

// Replaces `*address` with `update(*address)`, and returns the old value.
template <class T, class Update>
T atomic_update(T* address, Update update) {
  poll();
  T old, updated;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do {
    updated = update(old);
  } while (
      !__atomic_compare_exchange(address, &old, &updated, true, kAtomicOrder, __ATOMIC_RELAXED));
  return old;
}

}  // namespace gpubridge::host::detail

// Defines an atomic with its `_block` and `_system` forms, which are the same here.
#define GPUBRIDGE_ATOMIC_IN_SCOPE(name, ...)                      \
  template <class T>                                              \
  T name(T* address, gpubridge::host::detail::Operand<T> value) { \
    using namespace gpubridge::host::detail;                      \
    __VA_ARGS__                                                   \
  }
#define GPUBRIDGE_ATOMIC(name, ...)                    \
  GPUBRIDGE_ATOMIC_IN_SCOPE(name, __VA_ARGS__)         \
  GPUBRIDGE_ATOMIC_IN_SCOPE(name##_block, __VA_ARGS__) \
  GPUBRIDGE_ATOMIC_IN_SCOPE(name##_system, __VA_ARGS__)
#define GPUBRIDGE_FETCH(operation) \
  return gpubridge::host::detail::poll(), __atomic_fetch_##operation(address, value, kAtomicOrder);
#define GPUBRIDGE_UPDATE(updated) \
  return atomic_update(address, [=]([[maybe_unused]] T old) -> T { return updated; });

// clang-format off
GPUBRIDGE_ATOMIC(atomicAdd, if constexpr (std::is_integral_v<T>) { GPUBRIDGE_FETCH(add) }
                            else { GPUBRIDGE_UPDATE(old + value) })
// clang-format on
GPUBRIDGE_ATOMIC(atomicSub, GPUBRIDGE_FETCH(sub))
GPUBRIDGE_ATOMIC(atomicAnd, GPUBRIDGE_FETCH(and))
GPUBRIDGE_ATOMIC(atomicOr, GPUBRIDGE_FETCH(or))
GPUBRIDGE_ATOMIC(atomicXor, GPUBRIDGE_FETCH(xor))
GPUBRIDGE_ATOMIC(atomicExch, GPUBRIDGE_UPDATE(value))
GPUBRIDGE_ATOMIC(atomicMin, GPUBRIDGE_UPDATE(value < old ? value : old))
GPUBRIDGE_ATOMIC(atomicMax, GPUBRIDGE_UPDATE(value > old ? value : old))
GPUBRIDGE_ATOMIC(atomicInc, GPUBRIDGE_UPDATE(old >= value ? 0 : old + 1))
GPUBRIDGE_ATOMIC(atomicDec, GPUBRIDGE_UPDATE(old == 0 || old > value ? value : old - 1))

#undef GPUBRIDGE_UPDATE
#undef GPUBRIDGE_FETCH
#undef GPUBRIDGE_ATOMIC
#undef GPUBRIDGE_ATOMIC_IN_SCOPE

#define GPUBRIDGE_ATOMIC_CAS(name)                                                      \
  template <class T>                                                                    \
  T name(T* address, gpubridge::host::detail::Operand<T> expected,                      \
         gpubridge::host::detail::Operand<T> value) {                                   \
    gpubridge::host::detail::poll();                                                    \
    __atomic_compare_exchange(address, &expected, &value, false,                        \
                              gpubridge::host::detail::kAtomicOrder, __ATOMIC_ACQUIRE); \
    return expected;                                                                    \
  }
GPUBRIDGE_ATOMIC_CAS(atomicCAS)
GPUBRIDGE_ATOMIC_CAS(atomicCAS_block)
GPUBRIDGE_ATOMIC_CAS(atomicCAS_system)
#undef GPUBRIDGE_ATOMIC_CAS

inline void __threadfence_block() {
  gpubridge::host::detail::poll();
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

inline void __threadfence() {
  __threadfence_block();
#ifndef GPUBRIDGE_TSAN
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

inline void __threadfence_system() { __threadfence(); }

// A GPU may also sleep for no time at all.
inline void __nanosleep(unsigned) { gpubridge::host::detail::Block::current().yield(); }

#pragma GCC visibility pop

#endif  // GPUBRIDGE_HOST_ATOMICS_H_
