// Keeps a stream busy, so that tests can look at work that is queued but has not run.
#include <gpubridge/op.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace {

#if defined(GPUBRIDGE_HOST)

// As in src/gate.rs, which never frees them.
struct Flags {
  std::atomic<bool> is_reached, is_open;
};

void gate(gpubridge::Context& ctx, size_t address) {
  ctx.enqueue([flags = reinterpret_cast<Flags*>(address)] {
    flags->is_reached = true;
    while (!flags->is_open) std::this_thread::sleep_for(std::chrono::microseconds(100));
  });
}

#else

// For about a tenth of a second. A kernel that waited for the host would hang any driver call that
// waits for the whole device, such as a free or the lazy loading of code.
__global__ void delay_kernel() {
  const long long start = clock64();
  while (clock64() - start < 200'000'000) {
  }
}

void gate(gpubridge::Context& ctx, size_t) { ctx.launch(delay_kernel, dim3(1), dim3(1)); }

#endif

GPUBRIDGE_OP("executor.gate", gate);

}  // namespace
