// Built three ways: linked into the suite, as a library to load, and as a module.
#include <gpubridge/shmem.h>

// Puts `data` into the inbox of PE `to`, and waits for this PE's `round`-th delivery. One block.
extern "C" __global__ void shmem_ring(uint32_t* inbox, const uint32_t* data, uint64_t n,
                                      uint64_t* arrived, int32_t to, uint64_t round) {
  const gpubridge::shmem::Pe me = gpubridge::shmem::pe(inbox);
  me.put_block(inbox, data, n, to);
  if (threadIdx.x == 0) {
    me.signal(arrived, GPUBRIDGE_SHMEM_ADD, 1, to);
    me.wait(arrived, GPUBRIDGE_SHMEM_AT_LEAST, round);
  }
}

#if defined(GPUBRIDGE_MODULE)
GPUBRIDGE_KERNEL(shmem_ring);
#else

namespace {

using namespace gpubridge;

void ring(Context& ctx, shmem::Symmetric<InOut<uint32_t> > inbox, In<uint32_t> data,
          shmem::Signals arrived, int32_t to, uint64_t round) {
  if (inbox.size() != data.size()) throw std::invalid_argument("the lengths differ");
  ctx.launch(shmem_ring, dim3(1), dim3(64), inbox.data(), data.data(), uint64_t{data.size()},
             arrived.data(), to, round);
}
GPUBRIDGE_OP(LINKAGE ".ring", ring);

// Copies the next PE's `source`, and notes in `facts` what the other calls gave.
__global__ void tour_kernel(uint32_t* copy, const uint32_t* source, size_t n, uint64_t* words,
                            uint64_t* facts) {
  const shmem::Pe me = shmem::pe(source);
  const int next = (me.rank() + 1) % me.size();
  me.get_block(copy, source, n, next);
  if (threadIdx.x != 0) return;
  uint32_t last = 0;
  me.get(&last, source + n - 1, 1, next);
  const uint32_t* mapped = me.direct(source, next);
  me.fence();
  facts[0] = me.rank();
  facts[1] = me.size();
  facts[2] = mapped ? mapped[n - 1] : last;
  facts[3] = last;
  facts[4] = me.atomic(words, GPUBRIDGE_SHMEM_SET, 7, next);
  facts[5] = me.atomic(words, GPUBRIDGE_SHMEM_SET_IF_EQUAL, 9, next, 7);
  me.quiet();
  facts[6] = me.wait(words, GPUBRIDGE_SHMEM_EQUAL, 9);
  facts[7] = me.has_failed();
}

void tour(Context& ctx, Out<uint32_t> copy, shmem::Symmetric<In<uint32_t> > source,
          shmem::Signals words, Out<uint64_t> facts) {
  ctx.launch(tour_kernel, dim3(1), dim3(64), copy.data(), source.data(), source.size(),
             words.data(), facts.data());
}
GPUBRIDGE_OP(LINKAGE ".tour", tour);

}  // namespace

#endif
