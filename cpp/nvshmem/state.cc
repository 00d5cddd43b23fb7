#include "nvshmem/state.h"

#include <nvshmem_host.h>

#include <mutex>

#include "gpubridge/bridge/src/ffi.rs.h"
#include "gpubridge/op.h"

namespace gpubridge::nvshmem {
namespace {

constexpr size_t kStateBytes = sizeof(nvshmemi_device_host_state_t);
// That of nvshmemi_ibgda_device_state_t, whose header needs InfiniBand's. A major version keeps it.
constexpr size_t kNetworkBytes = 8384;
static_assert(NVSHMEM_VENDOR_MAJOR_VERSION == 3);
// Whatever the host library's version, each part fits in a GPU's constant memory.
constexpr size_t kRoom = 64 << 10;

std::mutex mutex;
char* original = nullptr;
int original_device = -1;
bool is_published = false;

// Either address may be 0, if the linker has dropped that variable.
void copy_state(Context& ctx, uint64_t state, uint64_t network) {
  const std::lock_guard lock(mutex);
  int device = 0;
  check(cudaGetDevice(&device));
  if (!is_published || device != original_device) return;
  const auto copy = [&](uint64_t to, const char* from, size_t bytes) {
    if (!to) return;
    check(cudaMemcpyAsync(reinterpret_cast<void*>(to), from, bytes, cudaMemcpyDeviceToDevice,
                          ctx.stream()));
  };
  copy(state, original, kStateBytes);
  copy(network, original + kRoom, kNetworkBytes);
  check(cudaStreamSynchronize(ctx.stream()));
}
GPUBRIDGE_OP("gpubridge.copy_nvshmem_state", copy_state);

}  // namespace

void make_original_state(const core::Executor& executor) {
  const std::lock_guard lock(mutex);
  const core::Activation activation(executor);
  check(cudaGetDevice(&original_device));
  check(cudaMalloc(reinterpret_cast<void**>(&original), 2 * kRoom));
  check(cudaMemset(original, 0, 2 * kRoom));
  check(cudaStreamSynchronize(cudaStreamLegacy));
}

void locate_original_state(void** state, void** network) {
  const std::lock_guard lock(mutex);
  *state = original;
  *network = original + kRoom;
}

void publish_original_state() {
  const std::lock_guard lock(mutex);
  // NVSHMEM writes it on this stream, which ours do not wait for.
  check(cudaStreamSynchronize(cudaStreamLegacy));
  is_published = true;
}

void drop_original_state() {
  const std::lock_guard lock(mutex);
  is_published = false;
  check(cudaFree(std::exchange(original, nullptr)));
}

}  // namespace gpubridge::nvshmem
