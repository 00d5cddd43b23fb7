// Element types, at compile time and at run time.
#pragma once

#include <type_traits>

#include "gpubridge/abi.h"
#include "gpubridge/kernel.h"

namespace gpubridge {

using DType = gpubridge_dtype;

// In place of an element type: the caller chooses among all types, or among these.
struct Any;
template <class... Types>
struct OneOf;

template <class T>
inline constexpr bool kIsElement =
    (std::is_integral_v<T> && sizeof(T) <= 8) || std::is_same_v<T, fp8_e4m3> ||
    std::is_same_v<T, fp8_e5m2> || std::is_same_v<T, half> || std::is_same_v<T, bfloat16> ||
    std::is_same_v<T, float> || std::is_same_v<T, double>;

template <class T>
constexpr DType dtype_of() {
  static_assert(kIsElement<T>, "gpubridge: not an element or scalar type");
  if constexpr (std::is_same_v<T, bool>) {
    return GPUBRIDGE_BOOL;
  } else if constexpr (std::is_integral_v<T>) {
    // By size, since long and long long are different types of the same one.
    constexpr int doublings = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
    return static_cast<DType>(GPUBRIDGE_I8 + 2 * doublings + std::is_unsigned_v<T>);
  } else if constexpr (std::is_same_v<T, fp8_e4m3>) {
    return GPUBRIDGE_F8E4M3;
  } else if constexpr (std::is_same_v<T, fp8_e5m2>) {
    return GPUBRIDGE_F8E5M2;
  } else if constexpr (std::is_same_v<T, half>) {
    return GPUBRIDGE_F16;
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    return GPUBRIDGE_BF16;
  } else if constexpr (std::is_same_v<T, float>) {
    return GPUBRIDGE_F32;
  } else {
    return GPUBRIDGE_F64;
  }
}

constexpr size_t size_of(DType dtype) {
  constexpr size_t sizes[GPUBRIDGE_DTYPE_COUNT] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 1, 1, 2, 2, 4, 8};
  return sizes[dtype];
}

// As Rust spells it.
constexpr const char* name_of(DType dtype) {
  constexpr const char* names[GPUBRIDGE_DTYPE_COUNT] = {"bool",   "i8",  "u8",   "i16", "u16",
                                                        "i32",    "u32", "i64",  "u64", "f8e4m3",
                                                        "f8e5m2", "f16", "bf16", "f32", "f64"};
  return names[dtype];
}

namespace detail {

template <class T>
struct Elements {
  using Type = T;
  static constexpr uint32_t kMask = 1u << dtype_of<T>();

  template <class Visitor>
  static void visit(DType, Visitor&& visitor) {
    visitor(static_cast<T*>(nullptr));
  }
};

template <class... Types>
struct Elements<OneOf<Types...>> {
  using Type = void;
  static constexpr uint32_t kMask = (Elements<Types>::kMask | ...);

  // Calls `visitor` with a null pointer to the type that `dtype` names.
  template <class Visitor>
  static void visit(DType dtype, Visitor&& visitor) {
    ((dtype == dtype_of<Types>() ? visitor(static_cast<Types*>(nullptr)) : void()), ...);
  }
};

template <>
struct Elements<Any>
    : Elements<OneOf<bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t,
                     fp8_e4m3, fp8_e5m2, half, bfloat16, float, double>> {};

}  // namespace detail
}  // namespace gpubridge
