#pragma once

#include <stdexcept>
#include <string>

#include "gpubridge/abi.h"

namespace gpubridge {

// Whatever an op throws becomes an `Err` in Rust. This also chooses its kind and vendor code.
class Error : public std::runtime_error {
 public:
  Error(gpubridge_error_kind kind, const std::string& message, int vendor_code = 0)
      : std::runtime_error(message), kind(kind), vendor_code(vendor_code) {}

  gpubridge_error_kind kind;
  int vendor_code;
};

namespace detail {

inline void check(const gpubridge_error* error) {
  if (!error) return;
  throw Error(static_cast<gpubridge_error_kind>(error->kind), error->message, error->vendor_code);
}

}  // namespace detail
}  // namespace gpubridge
