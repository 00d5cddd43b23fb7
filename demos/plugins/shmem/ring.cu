// Passes a message to the next PE, from inside a kernel.
#include <gpubridge/shmem.h>

namespace {

using namespace gpubridge;

__global__ void ring_kernel(const uint32_t* message, uint32_t* inbox, size_t n, uint64_t* arrived) {
  const shmem::Pe me = shmem::pe(inbox);
  const int next = (me.rank() + 1) % me.size();
  me.put_block(inbox, message, n, next);
  if (threadIdx.x == 0) me.signal(arrived, GPUBRIDGE_SHMEM_ADD, 1, next);
}

// Every PE calls this with the same `inbox` and `arrived`, which starts at 0.
void ring(Context& ctx, In<uint32_t> message, shmem::Symmetric<InOut<uint32_t>> inbox,
          shmem::Signals arrived) {
  if (message.size() != inbox.size()) throw std::invalid_argument("the lengths differ");
  if (arrived.size() != 1) throw std::invalid_argument("it takes one signal");
  // After this, no PE is still using its inbox.
  inbox.world().barrier();
  ctx.launch(ring_kernel, dim3(1), dim3(256), message.data(), inbox.data(), inbox.size(),
             arrived.data());
  inbox.world().wait(arrived.data(), GPUBRIDGE_SHMEM_EQUAL, 1);
}
GPUBRIDGE_OP("shmem_demo.ring", ring);

}  // namespace
