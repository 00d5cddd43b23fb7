// Steps two PEs through a collective's barriers, in an order that real PEs seldom meet.
#include <gpubridge/op.h>

#include "shmem/engine.h"

namespace {

using gpubridge::shmem::Engine;

struct Heap {
  gpubridge_shmem_state state;
  uint64_t arrivals[4];
  gpubridge_shmem_status status;
  uint64_t gone[2];
};

// PE 0 gives up at the closing barrier, and only then does PE 1 reach it. Gives each one's failure.
void arrive_late(gpubridge::Context&, gpubridge::HostOut<uint64_t> failures) {
  Heap heaps[2] = {};
  char* const mapped[] = {reinterpret_cast<char*>(&heaps[0]), reinterpret_cast<char*>(&heaps[1])};
  gpubridge_shmem_request request{};
  request.kind = GPUBRIDGE_SHMEM_ALL_GATHER;
  request.timeout_ns = 1;
  for (int pe = 0; pe < 2; ++pe) {
    Heap& heap = heaps[pe];
    heap.state.rank = pe;
    heap.state.size = 2;
    heap.state.heaps = mapped;
    heap.state.arrivals = heap.arrivals;
    heap.state.status = &heap.status;
    Engine(&heap.state, /*is_in_kernel=*/false).control(request);
    failures.data()[pe] = heap.status.failure;
  }
}
GPUBRIDGE_OP("shmem.arrive_late", arrive_late);

}  // namespace
