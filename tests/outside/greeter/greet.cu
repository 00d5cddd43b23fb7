#include <gpubridge/shmem.h>

namespace shmem = gpubridge::shmem;

__global__ void greet_kernel(int* inbox) {
  const shmem::Pe me = shmem::pe(inbox);
  const int greeting = 100 + me.rank();
  me.put(inbox, &greeting, 1, (me.rank() + 1) % me.size());
}

void greet(gpubridge::Context& ctx, shmem::Symmetric<gpubridge::InOut<int>> inbox) {
  if (inbox.size() != 1) throw std::invalid_argument("the inbox holds one number");
  inbox.world().barrier();
  ctx.launch(greet_kernel, dim3(1), dim3(1), inbox.data());
  inbox.world().barrier();
}
GPUBRIDGE_OP("greet", greet);
