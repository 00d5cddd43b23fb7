// Atomics that other devices and processes see, a clock and a pause, on each platform.
#pragma once

#include "gpubridge/kernel.h"
#include "gpubridge/shmem/abi.h"

#if defined(GPUBRIDGE_HOST)
#include <chrono>
#include <cstring>
#include <thread>
#endif

namespace gpubridge::shmem::detail {

#if defined(GPUBRIDGE_HOST)

inline uint64_t load(const uint64_t* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }
inline void store(uint64_t* word, uint64_t value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}
inline void fence() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }

inline uint64_t fetch_add(uint64_t* word, uint64_t value) {
  return __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL);
}

inline uint64_t compare_exchange(uint64_t* word, uint64_t expected, uint64_t value) {
  __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  return expected;
}

inline uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A core that is given up may not come back for milliseconds, so it is kept for a moment, unless
// another PE must need it. In a long wait it is given up for good.
inline void pause(uint64_t waited_ns, int pes) {
  static const int cores = static_cast<int>(std::thread::hardware_concurrency());
  if (waited_ns < 20'000 && pes <= cores) return;
  if (waited_ns < 2'000'000) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

inline void let_block_run() { __nanosleep(0); }

inline void copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }

#else

using Word = unsigned long long;

__device__ inline void fence() { __threadfence_system(); }

__device__ inline uint64_t load(const uint64_t* word) {
  const uint64_t value = *static_cast<const volatile uint64_t*>(word);
  fence();
  return value;
}

__device__ inline void store(uint64_t* word, uint64_t value) {
  fence();
  *static_cast<volatile uint64_t*>(word) = value;
}

__device__ inline uint64_t fetch_add(uint64_t* word, uint64_t value) {
  fence();
  const uint64_t old = atomicAdd_system(reinterpret_cast<Word*>(word), Word{value});
  fence();
  return old;
}

__device__ inline uint64_t compare_exchange(uint64_t* word, uint64_t expected, uint64_t value) {
  fence();
  const uint64_t old = atomicCAS_system(reinterpret_cast<Word*>(word), Word{expected}, Word{value});
  fence();
  return old;
}

__device__ inline uint64_t now_ns() {
#if defined(GPUBRIDGE_CUDA)
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#elif defined(__gfx900__) || defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__)
  return wall_clock64() * 40;  // 25 MHz
#else
  return wall_clock64() * 10;  // 100 MHz
#endif
}

__device__ inline void pause(uint64_t, int) { __nanosleep(200); }

__device__ inline void let_block_run() {}

// In the widest units that it can; nvcc turns a memcpy into single bytes.
__device__ __forceinline__ void copy(void* to, const void* from, size_t bytes) {
  const auto alignment = reinterpret_cast<size_t>(to) | reinterpret_cast<size_t>(from) | bytes;
  const auto in_units_of = [&](auto unit) {
    using Unit = decltype(unit);
    for (size_t i = 0; i < bytes / sizeof(Unit); ++i) {
      static_cast<Unit*>(to)[i] = static_cast<const Unit*>(from)[i];
    }
  };
  if (alignment % 16 == 0) {
    in_units_of(uint4{});
  } else if (alignment % 4 == 0) {
    in_units_of(uint32_t{});
  } else {
    in_units_of(char{});
  }
}

#endif

// What a bitwise update makes of `old`. For any other it is `value`.
__device__ inline uint64_t updated(uint64_t old, uint32_t operation, uint64_t value) {
  return operation == GPUBRIDGE_SHMEM_AND   ? old & value
         : operation == GPUBRIDGE_SHMEM_OR  ? old | value
         : operation == GPUBRIDGE_SHMEM_XOR ? old ^ value
                                            : value;
}

// Returns what the word held.
__device__ inline uint64_t update(uint64_t* word, uint32_t operation, uint64_t value,
                                  uint64_t expected) {
  if (operation == GPUBRIDGE_SHMEM_ADD) return fetch_add(word, value);
  if (operation == GPUBRIDGE_SHMEM_SET_IF_EQUAL) return compare_exchange(word, expected, value);
  for (uint64_t old = load(word);;) {
    const uint64_t found = compare_exchange(word, old, updated(old, operation, value));
    if (found == old) return old;
    old = found;
  }
}

}  // namespace gpubridge::shmem::detail
