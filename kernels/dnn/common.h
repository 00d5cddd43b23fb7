// What the layers' kernels share.
//
// Threads cooperate in teams of at most 32, so a warp of 64 holds two. Every thread of a block
// therefore reaches every shuffle, even one that has nothing to add.
#pragma once

#include <gpubridge/op.h>

#include <cmath>
#include <cstring>

#include "gpubridge/bridge/src/ffi/dnn.rs.h"

namespace gpubridge::kernels {

using core::DnnKind;
using core::DnnOperands;
using core::DnnProblem;
using Floats = OneOf<half, bfloat16, float>;

inline constexpr int kTeam = 32;

// A layer's op takes the addresses of a problem and its operands, which Rust has checked. This
// calls `queue(problem, operands, type)`, where `type` is a null pointer to the elements' type.
template <class Queue>
void with_layer(uint64_t problem_address, uint64_t operands_address, Queue&& queue) {
  const auto& problem = *reinterpret_cast<const DnnProblem*>(problem_address);
  const auto& operands = *reinterpret_cast<const DnnOperands*>(operands_address);
  detail::Elements<Floats>::visit(static_cast<DType>(problem.dtype),
                                  [&](auto* type) { queue(problem, operands, type); });
}

inline float constant_of(const DnnProblem& problem) {
  float constant;
  std::memcpy(&constant, &problem.constant, sizeof constant);
  return constant;
}

template <class T>
T* pointer(size_t address) {
  return reinterpret_cast<T*>(address);
}

__host__ __device__ constexpr size_t divide_up(size_t count, size_t per_part) {
  return (count + per_part - 1) / per_part;
}

template <class Number>
__host__ __device__ constexpr Number least(Number a, Number b) {
  return a < b ? a : b;
}

// Removes the last digit of `number` in base `radix`, and returns it.
__device__ __forceinline__ size_t take_digit(size_t& number, size_t radix) {
  const size_t digit = number % radix;
  number /= radix;
  return digit;
}

// The elements in the widest load.
template <class T>
inline constexpr int kPackSize = 16 / sizeof(T);

// Neighbouring elements that move in one instruction. They are kept as whole words, or each half
// would take a register.
template <class T, int N = kPackSize<T>>
struct alignas(N * sizeof(T)) Pack {
  __device__ static Pack load(const T* from) {
    Pack pack;
    move(&pack, from);
    return pack;
  }
  __device__ void store(T* to) const { move(to, this); }

  // For a row that has `left` elements from here on, and is followed by zeros. Unless it
  // `is_in_packs`, it may start and end anywhere.
  __device__ static Pack load(const T* from, int left, bool is_in_packs) {
    if (is_in_packs) return load(from);
    Pack pack{};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < left) pack.put(i, from[i]);
    }
    return pack;
  }
  __device__ void store(T* to, int left, bool is_in_packs) const {
    if (is_in_packs) return store(to);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < left) to[i] = get(i);
    }
  }

  __device__ T get(int i) const {
    const Bits bits = static_cast<Bits>(words[i / kInWord] >> shift(i));
    T element;
    memcpy(static_cast<void*>(&element), &bits, sizeof bits);
    return element;
  }
  __device__ float operator[](int i) const { return static_cast<float>(get(i)); }

  // The element must still be zero.
  template <class Value>
  __device__ void put(int i, Value value) {
    const T element = static_cast<T>(value);
    Bits bits;
    memcpy(&bits, &element, sizeof bits);
    words[i / kInWord] |= Word{bits} << shift(i);
  }

  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
  using Word = std::conditional_t<N == 1, Bits, uint32_t>;
  static constexpr int kInWord = sizeof(Word) / sizeof(T);
  Word words[N / kInWord];

 private:
  __device__ static constexpr int shift(int i) { return i % kInWord * 16; }

  __device__ static void move(void* to, const void* from) {
#ifdef GPUBRIDGE_HOST
    // What would fault on a GPU.
    assert((reinterpret_cast<size_t>(to) | reinterpret_cast<size_t>(from)) % sizeof(Pack) == 0);
    memcpy(to, from, sizeof(Pack));
#else
    *static_cast<Pack*>(to) = *static_cast<const Pack*>(from);
#endif
  }
};

// How many of a pack's elements, from `column` on, are within a row of `columns`.
template <class T>
__device__ int count_within(size_t column, size_t columns) {
  return column < columns ? static_cast<int>(least<size_t>(columns - column, kPackSize<T>)) : 0;
}

// Whether rows of these lengths are whole, aligned packs in every operand.
template <class T, class... Lengths>
bool is_in_packs(const DnnProblem& problem, Lengths... lengths) {
  return problem.alignment >= sizeof(Pack<T>) && ((lengths % kPackSize<T> == 0) && ...);
}

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

// NaN if either is.
struct Max {
  __device__ float operator()(float a, float b) const { return a > b || a != a ? a : b; }
};

// Gives each of `width` neighbouring lanes their total. That is a power of two, up to `kTeam`.
template <class Combine>
__device__ __forceinline__ float across_lanes(float value, int width, Combine combine) {
#pragma unroll
  for (int distance = kTeam / 2; distance > 0; distance /= 2) {
    if (distance < width) value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

}  // namespace gpubridge::kernels
