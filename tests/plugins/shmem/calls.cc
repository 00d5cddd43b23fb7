// Every call that an op's body can make on a world.
#include <gpubridge/shmem.h>

namespace {

using namespace gpubridge;

// `table` has a row of one element a PE for each call, and the first row is this PE's input.
void calls(Context&, shmem::Symmetric<InOut<int32_t>> table, shmem::Signals words) {
  const shmem::World& world = table.world();
  const size_t n = world.size();
  const int next = (world.rank() + 1) % world.size();
  const auto row = [&](size_t index) { return table.data() + index * n; };
  if (table.size() != 7 * n) throw std::invalid_argument("the table needs seven rows");

  world.barrier();
  world.put(row(1), row(0), n, next);
  world.fence();
  world.put_signal(row(2), row(0), n, words.data(), GPUBRIDGE_SHMEM_ADD, 1, next);
  world.signal(words.data(), GPUBRIDGE_SHMEM_ADD, 10, next);
  world.wait(words.data(), GPUBRIDGE_SHMEM_EQUAL, 11);
  world.get(row(3), row(0), n, next);
  world.quiet();
  world.all_gather(row(4), row(0), 1);
  world.all_to_all(row(5), row(0), 1);
  world.get(row(6), row(0), n, world.rank());
  world.all_reduce(row(6), n, GPUBRIDGE_SHMEM_SUM);
  world.broadcast(row(0), n, world.size() - 1);
}
GPUBRIDGE_OP("shmem.calls", calls);

void all_to_all_in_place(Context&, shmem::Symmetric<InOut<int32_t>> data) {
  data.world().all_to_all(data.data(), data.data(), 1);
}
GPUBRIDGE_OP("shmem.all_to_all_in_place", all_to_all_in_place);

}  // namespace
