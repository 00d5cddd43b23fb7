// MORI's device API, for PEs on other machines. A kernel may also call it directly, once its file
// has included <gpubridge/shmem.h> before any header of MORI's.
#pragma once

#include <cstring>

#include "gpubridge/op.h"
#include "gpubridge/rocm/mori_abi.h"
#include "gpubridge/shmem/system.h"

// Each file's device code has its own copy of MORI's state. Under one name the linker would merge
// the host's handles to them, and all but one would stay empty.
#if !defined(GPUBRIDGE_MODULE)
#define globalGpuStates GPUBRIDGE_JOIN(globalGpuStates_, GPUBRIDGE_FILE_ID)
#endif
#define MORI_SHMEM_NO_STATIC_INIT
#include <mori/shmem/shmem.hpp>

namespace mori::shmem {
__device__ __attribute__((visibility("default"))) GpuStates globalGpuStates;
}

#if !defined(GPUBRIDGE_MODULE)

// gpubridge runs every op of this name; see <gpubridge/shmem/symbol.h>.
static void gpubridge_register_mori_state(gpubridge::Context& ctx, uint64_t) {
  using gpubridge::shmem::detail::MoriRegistry;
  void* state = nullptr;
  void* handle = nullptr;
  gpubridge::check(hipGetSymbolAddress(&state, mori::shmem::globalGpuStates));
  gpubridge::detail::check(ctx.call()->api->vendor_handle(ctx.call(), "mori", &handle));
  // Its destructor runs when a library is unloaded.
  static const struct Entry {
    const MoriRegistry* registry;
    ~Entry() { registry->remove(this); }
  } entry{static_cast<const MoriRegistry*>(handle)};
  entry.registry->add(&entry, reinterpret_cast<size_t>(state));
}
GPUBRIDGE_OP("gpubridge.fill_shmem_symbol", gpubridge_register_mori_state);

#endif

namespace gpubridge::shmem::detail {

// A put or a get, which is complete on return.
__device__ inline void mori_transfer(const gpubridge_shmem_state& state,
                                     const gpubridge_shmem_request& request) {
  // Well within what one request to a network card can hold.
  constexpr size_t kMostAtOnce = size_t{1} << 28;
  const bool is_put = request.kind == GPUBRIDGE_SHMEM_PUT;
  char* near = static_cast<char*>(is_put ? const_cast<void*>(request.from) : request.to);
  char* far = static_cast<char*>(is_put ? request.to : const_cast<void*>(request.from));
  const auto heap = reinterpret_cast<size_t>(&state);
  const bool is_staged = reinterpret_cast<size_t>(near) - heap >= state.heap_bytes;

  auto& staging = *reinterpret_cast<MoriStaging*>(heap + state.heap_bytes);
  size_t slot = blockIdx.x % MoriStaging::kSlots;
  while (is_staged && atomicCAS(&staging.is_taken[slot], 0u, 1u) != 0) {
    slot = (slot + 1) % MoriStaging::kSlots;
  }
  const size_t step = is_staged ? MoriStaging::kSlotBytes : kMostAtOnce;
  for (size_t offset = 0; offset < request.bytes; offset += step) {
    const size_t bytes = request.bytes - offset < step ? request.bytes - offset : step;
    char* reachable = is_staged ? staging.slots[slot] : near + offset;
    if (is_staged && is_put) copy(reachable, near + offset, bytes);
    fence();
    if (is_put) {
      mori::shmem::ShmemPutMemNbiThread(far + offset, reachable, bytes, request.pe);
    } else {
      mori::shmem::ShmemGetMemNbiThread(reachable, far + offset, bytes, request.pe);
    }
    mori::shmem::ShmemFenceThread(request.pe);
    if (is_staged && !is_put) copy(near + offset, reachable, bytes);
  }
  fence();
  if (is_staged) atomicExch(&staging.is_taken[slot], 0u);
}

// Network cards have only addition and compare-and-swap, and MORI aborts on the others.
__device__ inline uint64_t mori_update(const gpubridge_shmem_request& request) {
  const bool is_add = request.operation == GPUBRIDGE_SHMEM_ADD;
  const bool is_conditional = request.operation == GPUBRIDGE_SHMEM_SET_IF_EQUAL;
  for (uint64_t guess = is_conditional ? request.expected : 0;;) {
    const uint64_t found = mori::shmem::ShmemAtomicTypeFetchThread<uint64_t>(
        request.word, updated(guess, request.operation, request.value), guess,
        is_add ? mori::core::AMO_FETCH_ADD : mori::core::AMO_COMPARE_SWAP, request.pe);
    if (is_add || is_conditional || found == guess) return found;
    guess = found;
  }
}

// Out of line, since it is large and has many callers.
__device__ __attribute__((noinline)) inline bool mori_remote(const gpubridge_shmem_state& state,
                                                             const gpubridge_shmem_request& request,
                                                             uint64_t& found) {
  if (!mori::shmem::GetGlobalGpuStatesPtr()->transportTypes) return false;
  // Every transfer has completed by the time that it returns, so there is nothing to order.
  if (request.kind > GPUBRIDGE_SHMEM_ATOMIC) return true;
  if (char* heap = state.heaps[request.pe]) {
    // Only an atomic comes here with a mapped PE, and MORI would do just this.
    const auto offset = reinterpret_cast<size_t>(request.word) - reinterpret_cast<size_t>(&state);
    found = update(reinterpret_cast<uint64_t*>(heap + offset), request.operation, request.value,
                   request.expected);
    return true;
  }
  // One lane at a time: lanes run in step, so one that held a slot could never free it for another.
  for (uint64_t lanes = __ballot(true); lanes; lanes &= lanes - 1) {
    if (__lane_id() != static_cast<unsigned>(__builtin_ctzll(lanes))) continue;
    if (request.kind == GPUBRIDGE_SHMEM_ATOMIC) {
      found = mori_update(request);
    } else {
      mori_transfer(state, request);
    }
  }
  return true;
}

}  // namespace gpubridge::shmem::detail
