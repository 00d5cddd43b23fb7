// CUDA's qualifiers, its shared memory, and the ways for a kernel to fail.
#ifndef GPUBRIDGE_HOST_LANGUAGE_H_
#define GPUBRIDGE_HOST_LANGUAGE_H_

#include <gpubridge/host/block.h>

#include <cassert>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
// Empty, so that the standard library's `__attribute__((__noinline__))` stays valid.
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
// A block stays on one thread of the CPU, which runs one block at a time.
#define __shared__ __align__(16) thread_local

#pragma GCC visibility push(hidden)

namespace gpubridge {

/// The block's dynamic shared memory, of the size given at launch.
template <class T>
T* dynamic_shared() {
  return static_cast<T*>(host::detail::Block::current().dynamic_shared());
}

}  // namespace gpubridge

[[noreturn]] inline void __trap() {
  gpubridge::host::detail::Block::current().fail("it called __trap()");
}

#ifdef __GLIBC__
// As on a GPU, a failed `assert` in a kernel fails the launch and not the process. <cassert>
// redefines `assert` each time it is included, so this replaces the function that it calls.
extern "C" {
void __assert_fail(const char*, const char*, unsigned, const char*) noexcept
    __attribute__((noreturn, visibility("default")));

__attribute__((noreturn)) inline void gpubridge_assert_fail(const char* condition, const char* file,
                                                            unsigned line,
                                                            const char* function) noexcept {
  if (auto* block = gpubridge::host::detail::running_block) {
    block->fail("assertion `%s` failed at %s:%u", condition, file, line);
  }
  __assert_fail(condition, file, line, function);
}
}
#define __assert_fail gpubridge_assert_fail
#endif

#pragma GCC visibility pop

#endif  // GPUBRIDGE_HOST_LANGUAGE_H_
