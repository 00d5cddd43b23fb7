// These keep the barriers, checks, deadlines and arithmetic of kernels/shmem.cu, and differ in how
// data moves: a network wants few large messages, between registered memory.
//
// They name nothing of NVSHMEM's, so that a test can run them on the host.
#pragma once

#include "nvshmem/staging.h"
#include "shmem/units.h"

namespace gpubridge::nvshmem {
namespace {

using shmem::Engine;
using shmem::kUnit;
using shmem::Request;
using State = gpubridge_shmem_state;

constexpr unsigned kThreads = 256;
constexpr size_t kMessageBytes = 256 << 10;
constexpr size_t kReduceBlocks = 16;
constexpr size_t kStagingPerBlock = kStagingBytes / kReduceBlocks;
static_assert(kStagingPerBlock / kMaxPes >= 2 * sizeof(char*) + 2 * kUnit);

__device__ size_t least(size_t a, size_t b) { return a < b ? a : b; }

// The collectives that only copy. Each block fetches one message at a time.
__global__ void __launch_bounds__(kThreads) gather_kernel(State* state, Request request) {
  const Engine engine(state);
  if (__syncthreads_or(engine.has_failed())) return;
  const bool is_broadcast = request.kind == GPUBRIDGE_SHMEM_BROADCAST;
  if (is_broadcast && engine.rank() == request.pe) return;
  const size_t sources = is_broadcast ? 1 : engine.size();
  const char* from = static_cast<const char*>(request.from);
  if (request.kind == GPUBRIDGE_SHMEM_ALL_TO_ALL) from += engine.rank() * request.bytes;
  for (size_t message = blockIdx.x;; message += gridDim.x) {
    const size_t offset = message / sources * kMessageBytes;
    if (offset >= request.bytes) return;
    const int pe = is_broadcast ? request.pe : (engine.rank() + message) % sources;
    char* to = static_cast<char*>(request.to) + (is_broadcast ? 0 : pe * request.bytes);
    engine.get_block(to + offset, from + offset, least(kMessageBytes, request.bytes - offset), pe);
  }
}

// Each block takes slices of this PE's share. It fetches a slice from the PEs that are not mapped,
// and reduces it in a view of the world in which those copies stand for them.
template <class T>
__global__ void __launch_bounds__(kThreads)
    reduce_kernel(State* state, char* staging, Request request) {
  __shared__ State view;
  const Engine engine(state);
  if (__syncthreads_or(engine.has_failed())) return;
  const int size = engine.size();
  const size_t table_bytes = (size * sizeof(char*) + kUnit - 1) / kUnit * kUnit;
  const size_t slice_bytes = (kStagingPerBlock - table_bytes) / size / kUnit * kUnit;
  auto** heaps = reinterpret_cast<char**>(staging + blockIdx.x * kStagingPerBlock);
  char* copies = reinterpret_cast<char*>(heaps) + table_bytes;
  if (threadIdx.x == 0) {
    view = *state;
    view.heaps = heaps;
  }
  const auto meet = [] {
    __threadfence_system();
    __syncthreads();
    __threadfence_system();
  };

  size_t begin, end;
  engine.share_of(request.bytes, begin, end);
  for (begin += blockIdx.x * slice_bytes; begin < end; begin += gridDim.x * slice_bytes) {
    char* slice = static_cast<char*>(request.to) + begin;
    const size_t bytes = least(slice_bytes, end - begin);
    for (int pe = threadIdx.x; pe < size; pe += blockDim.x) {
      char* theirs = engine.direct(slice, pe);
      if (!theirs) engine.get(theirs = copies + pe * slice_bytes, slice, bytes, pe);
      // An address is taken to be as far into each heap as it is from the state.
      heaps[pe] = theirs - (slice - reinterpret_cast<char*>(&view));
    }
    meet();
    for (size_t offset = threadIdx.x * kUnit; offset < bytes; offset += blockDim.x * kUnit) {
      Engine(&view).reduce<kUnit / sizeof(T)>(reinterpret_cast<T*>(slice + offset),
                                              least(kUnit, bytes - offset) / sizeof(T),
                                              request.operation);
    }
    meet();
    for (int pe = threadIdx.x; pe < size; pe += blockDim.x) {
      if (!engine.direct(slice, pe)) engine.put(slice, slice, bytes, pe);
    }
  }
}

}  // namespace
}  // namespace gpubridge::nvshmem
