// Runs the `nvshmem` provider's collective kernels on the host, one PE after another, over a
// network that is as strict as NVSHMEM's about the memory that a message uses.
#include <gpubridge/op.h>

#include <cstring>
#include <vector>

#include "nvshmem/network_kernels.h"

namespace {

using namespace gpubridge::nvshmem;

constexpr int kPes = 3;
// Buffers start one element past a unit, as a view may.
constexpr size_t kHeader = 256 + sizeof(uint32_t);

struct Job {
  std::vector<char> heaps[kPes];
  std::vector<char*> mapped[kPes];
  int running = 0;
  std::atomic<bool> has_strayed{false};
} job;

uint64_t network(const Request* request) {
  std::vector<char>& own = job.heaps[job.running];
  const auto offset = [&](const void* address) { return size_t(address) - size_t(own.data()); };
  const size_t to = offset(request->to), from = offset(request->from);
  if (std::max(to, from) > own.size() - request->bytes) return job.has_strayed = true;
  const bool is_put = request->kind == GPUBRIDGE_SHMEM_PUT;
  std::memcpy(&job.heaps[is_put ? request->pe : job.running][to],
              &job.heaps[is_put ? job.running : request->pe][from], request->bytes);
  return 0;
}

// `rows` has each PE's input, and gets each PE's output.
void run(gpubridge::Context& ctx, gpubridge::InOut<uint32_t> rows, uint32_t kind, int32_t root) {
  const size_t row = rows.size() / kPes * sizeof(uint32_t);
  const bool is_in_place = kind == GPUBRIDGE_SHMEM_BROADCAST || kind == GPUBRIDGE_SHMEM_ALL_REDUCE;
  const size_t result = kHeader + (is_in_place ? 0 : row);
  const size_t staging = (kHeader + 2 * row) / 256 * 256 + 256;
  auto* data = reinterpret_cast<char*>(rows.data());
  for (auto& heap : job.heaps) heap.assign(staging + kStagingBytes, 0);
  for (int pe = 0; pe < kPes; ++pe) {
    job.mapped[pe] = {job.heaps[0].data(), job.heaps[1].data(), nullptr};
    if (pe == 2) job.mapped[pe] = {nullptr, nullptr, job.heaps[2].data()};
    char* heap = job.heaps[pe].data();
    auto* state = new (heap) State{};
    state->rank = pe;
    state->size = kPes;
    state->heaps = job.mapped[pe].data();
    state->remote = network;
    state->has_unmapped_pes = 1;
    Request request{};
    request.kind = kind;
    request.pe = root;
    request.from = heap + kHeader;
    request.to = heap + result;
    request.bytes = is_in_place ? row : row / kPes;
    if (pe == 0) {
      ctx.enqueue([=] {
        for (int i = 0; i < kPes; ++i) std::memcpy(&job.heaps[i][kHeader], data + i * row, row);
      });
    }
    ctx.enqueue([pe] { job.running = pe; });
    // Few blocks and threads, so that each goes round more than once.
    if (kind == GPUBRIDGE_SHMEM_ALL_REDUCE) {
      ctx.launch(reduce_kernel<uint32_t>, dim3(2), dim3(2), state, heap + staging, request);
    } else {
      ctx.launch(gather_kernel, dim3(2), dim3(2), state, request);
    }
  }
  ctx.enqueue([=] {
    for (int i = 0; i < kPes; ++i) std::memcpy(data + i * row, &job.heaps[i][result], row);
    if (job.has_strayed) std::memset(data, 0, kPes * row);
  });
}
GPUBRIDGE_OP("shmem.network", run);

}  // namespace
