#include <driver_types.h>

#include "cuda/common.h"

namespace standin::cuda {
namespace {

#define BOTH(driver, runtime, description) \
  ErrorText { driver, #driver, #runtime, description }

constexpr ErrorText kErrors[] = {
    BOTH(CUDA_SUCCESS, cudaSuccess, "no error"),
    BOTH(CUDA_ERROR_INVALID_VALUE, cudaErrorInvalidValue, "an argument is invalid"),
    BOTH(CUDA_ERROR_OUT_OF_MEMORY, cudaErrorMemoryAllocation, "out of memory"),
    BOTH(CUDA_ERROR_NOT_INITIALIZED, cudaErrorInitializationError, "the driver is not initialised"),
    BOTH(CUDA_ERROR_DEINITIALIZED, cudaErrorCudartUnloading, "the driver is shutting down"),
    BOTH(CUDA_ERROR_STUB_LIBRARY, cudaErrorStubLibrary, "the driver is a stub library"),
    BOTH(CUDA_ERROR_DEVICE_UNAVAILABLE, cudaErrorDevicesUnavailable,
         "the device is busy or unavailable"),
    BOTH(CUDA_ERROR_NO_DEVICE, cudaErrorNoDevice, "there is no CUDA device"),
    BOTH(CUDA_ERROR_INVALID_DEVICE, cudaErrorInvalidDevice, "there is no such device"),
    BOTH(CUDA_ERROR_INVALID_IMAGE, cudaErrorInvalidKernelImage, "the module image is invalid"),
    BOTH(CUDA_ERROR_INVALID_CONTEXT, cudaErrorDeviceUninitialized, "the context is invalid"),
    BOTH(CUDA_ERROR_NO_BINARY_FOR_GPU, cudaErrorNoKernelImageForDevice,
         "the module has no code for this device"),
    BOTH(CUDA_ERROR_ECC_UNCORRECTABLE, cudaErrorECCUncorrectable, "uncorrectable ECC error"),
    BOTH(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, cudaErrorPeerAccessUnsupported,
         "these devices are not peers"),
    BOTH(CUDA_ERROR_INVALID_PTX, cudaErrorInvalidPtx, "the PTX does not compile"),
    BOTH(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, cudaErrorUnsupportedPtxVersion, "the PTX is too new"),
    BOTH(CUDA_ERROR_INVALID_HANDLE, cudaErrorInvalidResourceHandle, "a handle is invalid"),
    BOTH(CUDA_ERROR_ILLEGAL_STATE, cudaErrorIllegalState, "the object is in the wrong state"),
    BOTH(CUDA_ERROR_NOT_FOUND, cudaErrorSymbolNotFound, "there is no symbol of that name"),
    BOTH(CUDA_ERROR_NOT_READY, cudaErrorNotReady, "the work has not finished"),
    BOTH(CUDA_ERROR_ILLEGAL_ADDRESS, cudaErrorIllegalAddress, "illegal memory access"),
    BOTH(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, cudaErrorLaunchOutOfResources,
         "the launch needs too many resources"),
    BOTH(CUDA_ERROR_LAUNCH_TIMEOUT, cudaErrorLaunchTimeout, "the launch timed out"),
    BOTH(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, cudaErrorPeerAccessAlreadyEnabled,
         "peer access is already enabled"),
    BOTH(CUDA_ERROR_CONTEXT_IS_DESTROYED, cudaErrorContextIsDestroyed, "the context is destroyed"),
    BOTH(CUDA_ERROR_ASSERT, cudaErrorAssert, "an assertion failed on the device"),
    BOTH(CUDA_ERROR_HARDWARE_STACK_ERROR, cudaErrorHardwareStackError, "stack error on the device"),
    BOTH(CUDA_ERROR_ILLEGAL_INSTRUCTION, cudaErrorIllegalInstruction, "illegal instruction"),
    BOTH(CUDA_ERROR_MISALIGNED_ADDRESS, cudaErrorMisalignedAddress, "misaligned address"),
    BOTH(CUDA_ERROR_INVALID_ADDRESS_SPACE, cudaErrorInvalidAddressSpace, "wrong address space"),
    BOTH(CUDA_ERROR_INVALID_PC, cudaErrorInvalidPc, "invalid program counter"),
    BOTH(CUDA_ERROR_LAUNCH_FAILED, cudaErrorLaunchFailure, "a kernel failed"),
    BOTH(CUDA_ERROR_NOT_PERMITTED, cudaErrorNotPermitted, "not permitted"),
    BOTH(CUDA_ERROR_NOT_SUPPORTED, cudaErrorNotSupported, "not supported"),
    BOTH(CUDA_ERROR_SYSTEM_NOT_READY, cudaErrorSystemNotReady, "the system is not ready"),
    BOTH(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, cudaErrorSystemDriverMismatch,
         "the kernel module and the driver differ in version"),
    BOTH(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, cudaErrorStreamCaptureUnsupported,
         "not allowed during capture"),
    BOTH(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, cudaErrorStreamCaptureInvalidated,
         "an earlier error invalidated the capture"),
    BOTH(CUDA_ERROR_STREAM_CAPTURE_MERGE, cudaErrorStreamCaptureMerge, "two captures would merge"),
    BOTH(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, cudaErrorStreamCaptureUnmatched,
         "the capture began on another stream"),
    BOTH(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, cudaErrorStreamCaptureUnjoined,
         "the capture has unjoined work"),
    BOTH(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, cudaErrorStreamCaptureIsolation,
         "a dependency would cross the capture's boundary"),
    BOTH(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cudaErrorStreamCaptureImplicit,
         "the legacy stream would depend on a capture"),
    BOTH(CUDA_ERROR_CAPTURED_EVENT, cudaErrorCapturedEvent, "the event was recorded in a capture"),
    BOTH(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, cudaErrorStreamCaptureWrongThread,
         "the capture began on another thread"),
    BOTH(CUDA_ERROR_UNKNOWN, cudaErrorUnknown, "unknown error"),
    {cudaErrorInvalidConfiguration, nullptr, "cudaErrorInvalidConfiguration", "bad launch shape"},
    {cudaErrorInvalidDeviceFunction, nullptr, "cudaErrorInvalidDeviceFunction", "not a kernel"},
};

}  // namespace

const ErrorText* error_text(int code) {
  for (const ErrorText& text : kErrors) {
    if (text.code == code) return &text;
  }
  return nullptr;
}

}  // namespace standin::cuda
