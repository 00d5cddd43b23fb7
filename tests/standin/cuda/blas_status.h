// What cuBLAS and cuBLASLt share.
#pragma once

#include <cublas_api.h>

#include "core/calls.h"

namespace standin::cuda {

constexpr uint64_t kWorkspaceAlignment = 256;

inline cublasStatus_t blas_status(Error error) {
  switch (error) {
    case Error::kNone:
      return CUBLAS_STATUS_SUCCESS;
    case Error::kInvalidValue:
      return CUBLAS_STATUS_INVALID_VALUE;
    case Error::kNotSupported:
      return CUBLAS_STATUS_NOT_SUPPORTED;
    case Error::kNotInitialized:
    case Error::kInvalidContext:
      return CUBLAS_STATUS_NOT_INITIALIZED;
    default:
      return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

inline const char* blas_status_text(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "the library is not initialised";
    case CUBLAS_STATUS_ALLOC_FAILED:
      return "an allocation failed";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "an argument is invalid";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "the operation is not supported";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "the work could not be queued on the GPU";
    default:
      return "an internal operation failed";
  }
}

template <Entry kEntry = Entry::kLocked, class Body>
cublasStatus_t blas_call(const char* name, Body body) {
  return enter<kEntry>(name, blas_status, body);
}

}  // namespace standin::cuda
