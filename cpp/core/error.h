// How a back end's failure, thrown as gpubridge::Error, crosses the bridge.
#pragma once

#include <exception>
#include <string>

#include "gpubridge/error.h"
#include "rust/cxx.h"

namespace gpubridge::core {

// A cxx exception carries only text, so the kind and the vendor's code lead it as "kind code ".
// bridge/src/error.rs takes them off again.
inline std::string encode_error(gpubridge_error_kind kind, int code, const std::string& message) {
  return std::to_string(kind) + ' ' + std::to_string(code) + ' ' + message;
}

}  // namespace gpubridge::core

namespace rust::behavior {

// Replaces cxx's handler, which keeps only a message and terminates on other throws.
template <typename Try, typename Fail>
static void trycatch(Try&& body, Fail&& fail) noexcept {
  using gpubridge::core::encode_error;
  try {
    body();
  } catch (const gpubridge::Error& error) {
    fail(encode_error(error.kind, error.vendor_code, error.what()));
  } catch (const rust::Error& error) {
    // Rust's side of a back end rejects only what users give it.
    fail(encode_error(GPUBRIDGE_INVALID_ARGUMENT, 0, error.what()));
  } catch (const std::bad_alloc&) {
    fail(encode_error(GPUBRIDGE_OUT_OF_MEMORY, 0, "the host is out of memory"));
  } catch (const std::exception& error) {
    fail(encode_error(GPUBRIDGE_VENDOR, 0, error.what()));
  } catch (...) {
    fail(encode_error(GPUBRIDGE_VENDOR, 0, "an exception of an unknown type was thrown"));
  }
}

}  // namespace rust::behavior
