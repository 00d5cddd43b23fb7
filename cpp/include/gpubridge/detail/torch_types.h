// Element types, as libtorch names them.
#pragma once

#include <c10/core/ScalarType.h>

#include <optional>

#include "gpubridge/abi.h"

namespace gpubridge::detail {

// In the order of `gpubridge_dtype`.
inline constexpr c10::ScalarType kTorchTypes[GPUBRIDGE_DTYPE_COUNT] = {
    c10::kBool,        c10::kChar,   c10::kByte,     c10::kShort,  c10::kUInt16,
    c10::kInt,         c10::kUInt32, c10::kLong,     c10::kUInt64, c10::kFloat8_e4m3fn,
    c10::kFloat8_e5m2, c10::kHalf,   c10::kBFloat16, c10::kFloat,  c10::kDouble};

inline std::optional<gpubridge_dtype> from_torch_type(c10::ScalarType type) {
  for (int dtype = GPUBRIDGE_DTYPE_COUNT - 1; dtype >= 0; --dtype) {
    if (kTorchTypes[dtype] == type) return static_cast<gpubridge_dtype>(dtype);
  }
  return std::nullopt;
}

}  // namespace gpubridge::detail
