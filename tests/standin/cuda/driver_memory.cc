// The driver's allocations, copies and fills.
#include "core/config.h"
#include "core/context.h"
#include "core/memory.h"
#include "core/stream.h"
#include "core/transfer.h"
#include "cuda/common.h"

using namespace standin;
using namespace standin::cuda;

namespace {

uint64_t device_side(CUdeviceptr address, size_t bytes) {
  require(bytes == 0 || is_gpu_address(address), "a device pointer is host memory");
  return address;
}

uint64_t host_side(const void* pointer) {
  require(!is_device_address(raw(pointer)), "a host pointer is device memory");
  return raw(pointer);
}

}  // namespace

CUresult cuMemGetInfo(size_t* available, size_t* total) {
  return driver_call(__func__, [&] {
    deref(available) = available_bytes(current_context());
    deref(total) = config().memory_bytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return driver_call(__func__,
                     [&] { give(address, [&] { return allocate(MemoryKind::kDevice, bytes); }); });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  return driver_call(
      __func__, [&] { give(address, [&] { return allocate_on_stream(bytes, raw(stream)); }); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return driver_call(__func__, [&] { free_device(address); });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return driver_call(__func__, [&] { free_on_stream(address, raw(stream)); });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return driver_call(__func__, [&] {
    constexpr unsigned kKnown =
        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    require((flags & ~kKnown) == 0, "a flag is unknown");
    give(pointer, [&] { return allocate(MemoryKind::kPinned, bytes); });
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  return driver_call(__func__, [&] {
    current_context();
    require(flags == 0, "the flags must be zero");
    require(is_gpu_address(host_side(pointer)), "the memory is not pinned");
    deref(address) = raw(pointer);
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return driver_call(__func__, [&] { free_pinned(raw(pointer)); });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return driver_call(__func__, [&] { copy(device_side(to, bytes), host_side(from), bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return driver_call(
      __func__, [&] { copy_async(device_side(to, bytes), host_side(from), bytes, raw(stream)); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return driver_call(__func__, [&] { copy(host_side(to), device_side(from, bytes), bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return driver_call(
      __func__, [&] { copy_async(host_side(to), device_side(from, bytes), bytes, raw(stream)); });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return driver_call(__func__,
                     [&] { copy(device_side(to, bytes), device_side(from, bytes), bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return driver_call(__func__, [&] {
    copy_async(device_side(to, bytes), device_side(from, bytes), bytes, raw(stream));
  });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return driver_call(__func__, [&] { copy(to, from, bytes); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return driver_call(__func__, [&] { copy_async(to, from, bytes, raw(stream)); });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
  return driver_call(__func__, [&] {
    copy_between_contexts(to, raw(to_context), from, raw(from_context), bytes, raw(stream));
  });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return driver_call(__func__, [&] { fill_async({to, value, 1, count}, kLegacyStream); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return driver_call(__func__, [&] { fill_async({to, value, 1, count}, raw(stream)); });
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return driver_call(__func__, [&] { fill_async({to, value, 2, count}, raw(stream)); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return driver_call(__func__, [&] { fill_async({to, value, 4, count}, raw(stream)); });
}

CUresult cuMemsetD2D32Async(CUdeviceptr to, size_t pitch, unsigned value, size_t width,
                            size_t height, CUstream stream) {
  return driver_call(__func__,
                     [&] { fill_async({to, value, 4, width, height, pitch}, raw(stream)); });
}
