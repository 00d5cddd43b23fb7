// The state symbol, through which a kernel finds its PE.
//
// Device code in one file cannot see another's variables, so each file has its own symbol, and
// registers an op that fills it in. Nothing refers to that op, which is why archives are linked
// whole. gpubridge runs it when a world is initialised, or when the op's library is first used.
#pragma once

#include "gpubridge/op.h"
#include "gpubridge/shmem/pe.h"

#if defined(GPUBRIDGE_MODULE)

// A module has no ops. gpubridge looks this up by name when it loads one.
extern "C" {
#if defined(GPUBRIDGE_HOST)
__attribute__((weak, visibility("default")))
#endif
__device__ const gpubridge_shmem_table* gpubridge_shmem_symbol = nullptr;
}

#else

static __device__ const gpubridge_shmem_table* gpubridge_shmem_symbol = nullptr;

static void gpubridge_fill_shmem_symbol([[maybe_unused]] gpubridge::Context& ctx,
                                        uint64_t address) {
  const auto* table = reinterpret_cast<const gpubridge_shmem_table*>(address);
#if defined(GPUBRIDGE_HOST)
  if (gpubridge_shmem_symbol != table) gpubridge_shmem_symbol = table;
#elif defined(GPUBRIDGE_ROCM)
  gpubridge::check(hipMemcpyToSymbolAsync(gpubridge_shmem_symbol, &table, sizeof table, 0,
                                          hipMemcpyHostToDevice, ctx.stream()));
#else
  gpubridge::check(cudaMemcpyToSymbolAsync(gpubridge_shmem_symbol, &table, sizeof table, 0,
                                           cudaMemcpyHostToDevice, ctx.stream()));
#endif
}
GPUBRIDGE_OP("gpubridge.fill_shmem_symbol", gpubridge_fill_shmem_symbol);

#endif

namespace gpubridge::shmem {

// The PE whose heap holds `symmetric`; several may share a process and a device. Any other address
// traps, which an op rules out by declaring the parameter `Symmetric`.
[[maybe_unused]] static __device__ Pe pe(const void* symmetric) {
  const gpubridge_shmem_table* table = gpubridge_shmem_symbol;
  const auto address = reinterpret_cast<size_t>(symmetric);
  // Only the nearest heap below is looked into, since the others may be going away.
  size_t nearest = 0;
  for (size_t i = 0; table && i < table->count; ++i) {
    const auto heap = reinterpret_cast<size_t>(table->states[i]);
    if (heap <= address && heap > nearest) nearest = heap;
  }
  auto* state = reinterpret_cast<gpubridge_shmem_state*>(nearest);
  if (!state || address - nearest >= state->heap_bytes) __trap();
  return Pe(state);
}

}  // namespace gpubridge::shmem
