// How the stand-in refuses a call, and how it reports misuse that hardware would not.
#pragma once

#include <cstdint>
#include <string>

namespace standin {

// CUDA's driver, its runtime and HIP all give these errors the same numbers.
enum class Error : int {
  kNone = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kPeerAccessUnsupported = 217,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kPeerAccessAlreadyEnabled = 704,
  kContextDestroyed = 709,
  kNotSupported = 801,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureMerge = 902,
  kCaptureUnmatched = 903,
  kCaptureUnjoined = 904,
  kCaptureIsolation = 905,
  kCaptureImplicit = 906,
  kCapturedEvent = 907,
  kCaptureWrongThread = 908,
};

// Thrown by the core and turned into a status code at the entry point.
struct Rejection {
  Error error;
  const char* reason;
};

inline void require(bool condition, Error error, const char* reason) {
  if (!condition) throw Rejection{error, reason};
}

inline void require(bool condition, const char* reason) {
  require(condition, Error::kInvalidValue, reason);
}

// The object behind a caller's pointer.
template <class T>
T& deref(T* pointer) {
  require(pointer != nullptr, "a required pointer is null");
  return *pointer;
}

// Records misuse under the name of the call in progress. The caller holds the lock.
void violation(const std::string& message);

std::string hex(uint64_t value);

}  // namespace standin
