// The `nvshmem` provider: NVSHMEM connects the PEs, maps the heaps that it can, and carries what
// goes to the rest.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/registry.h"
#include "gpu/shmem_copy.h"
#include "gpubridge/bridge/src/ffi/shmem.rs.h"
#include "nvshmem/kernels.h"
#include "nvshmem/library.h"
#include "nvshmem/runtime.h"
#include "nvshmem/staging.h"
#include "nvshmem/state.h"

namespace gpubridge::nvshmem {
namespace {

class Pe final : public core::Shmem {
 public:
  Pe(const core::Executor& executor, const core::ShmemSettings& settings,
     const core::Bootstrap& bootstrap)
      : executor_(executor),
        rank_(settings.rank),
        heap_bytes_(settings.heap_bytes),
        runtime_(executor, settings, bootstrap),
        own_(runtime_.allocate(heap_bytes_ + kStagingBytes)),
        heaps_(settings.size) {
    // This sends kernels through NVSHMEM's device library, as a network would.
    const bool maps_peers = std::getenv("GPUBRIDGE_NVSHMEM_UNMAPPED") == nullptr;
    for (uint32_t pe = 0; pe < settings.size; ++pe) {
      if (pe != rank_ && !maps_peers) continue;
      heaps_[pe] = reinterpret_cast<core::Address>(library().mapping.function(own_, pe));
    }
    has_unmapped_pes_ = std::count(heaps_.begin(), heaps_.end(), 0) > 0;
    if (bootstrap.is_on_one_machine()) agree_on_atomics(bootstrap);
    const core::Activation activation(executor);
    if (has_unmapped_pes_) load_kernels();
    publish_original_state();
  }

  // Stopping is collective, so only a PE that is alone can do it unasked.
  ~Pe() override {
    if (heaps_.size() > 1 || has_stopped_) return;
    try {
      finalize();
    } catch (const std::exception&) {
      // The next world's error says that NVSHMEM is still running.
    }
  }

  core::ShmemLayout layout() const override {
    core::ShmemLayout layout{rank_, {}, 0};
    for (const core::Address heap : heaps_) layout.heaps.push_back(heap);
    return layout;
  }

  bool submit(const core::Stream& stream, const gpubridge_shmem_request& asked) const override {
    // NVSHMEM's own get does just this for a mapped PE.
    if (gpu::copy_from_heap(stream, asked, heaps_, rank_)) return true;
    if (!has_unmapped_pes_) {
      return asked.kind == GPUBRIDGE_SHMEM_FENCE || asked.kind == GPUBRIDGE_SHMEM_QUIET;
    }
    gpubridge_shmem_request request = asked;
    const auto native = reinterpret_cast<cudaStream_t>(stream.native());
    auto* state = reinterpret_cast<gpubridge_shmem_state*>(own_);
    const core::Activation activation(executor_);
    if (request.kind == GPUBRIDGE_SHMEM_PUT && heaps_[request.pe]) {
      launch_mapped_put(native, state, request);
      if (!request.word) return true;
      request.bytes = 0;
    }
    if (request.kind <= GPUBRIDGE_SHMEM_GET) require_registered(request);
    launch(native, state, own_ + heap_bytes_, request);
    return true;
  }

  void synchronize_all() const override { runtime_.barrier(); }

  void finalize() const override {
    has_stopped_ = true;
    const core::Activation activation(executor_);
    runtime_.stop(own_);
  }

 private:
  // A PE with every heap mapped uses the GPU's atomics, which are not atomic with the network's. So
  // if another PE needs the network, this one goes through NVSHMEM too.
  void agree_on_atomics(const core::Bootstrap& bootstrap) {
    const uint8_t own = has_unmapped_pes_;
    const rust::Vec<uint8_t> all = bootstrap.all_gather({&own, 1});
    if (has_unmapped_pes_ || std::count(all.begin(), all.end(), 1) == 0) return;
    heaps_[(rank_ + 1) % heaps_.size()] = 0;
    has_unmapped_pes_ = true;
  }

  // A network card reaches only the heap. NVSHMEM aborts the process if it is given other memory.
  void require_registered(const gpubridge_shmem_request& request) const {
    const bool is_put = request.kind == GPUBRIDGE_SHMEM_PUT;
    const size_t offset = reinterpret_cast<size_t>(is_put ? request.from : request.to) -
                          reinterpret_cast<size_t>(own_);
    if (request.bytes == 0 || (offset < heap_bytes_ && request.bytes <= heap_bytes_ - offset)) {
      return;
    }
    throw Error(GPUBRIDGE_INVALID_ARGUMENT,
                "PE " + std::to_string(request.pe) + " is reached over the network, so the " +
                    (is_put ? "source" : "destination") +
                    " must be symmetric too; allocate it with `World::zeros`");
  }

  const core::Executor& executor_;
  const uint32_t rank_;
  const size_t heap_bytes_;
  const Runtime runtime_;
  char* const own_;
  std::vector<core::Address> heaps_;
  bool has_unmapped_pes_ = false;
  mutable bool has_stopped_ = false;
};

class Provider final : public core::ShmemProvider {
 public:
  // Opens the library, so that a PE without it fails before it waits for the others.
  explicit Provider(const core::Executor& executor) : executor_(executor) { library(); }

  std::unique_ptr<core::Shmem> join(const core::ShmemSettings& settings,
                                    const core::Bootstrap& bootstrap) const override {
    if (settings.size > kMaxPes) {
      throw Error(GPUBRIDGE_UNSUPPORTED, "at most " + std::to_string(kMaxPes) + " PEs can join");
    }
    return std::make_unique<Pe>(executor_, settings, bootstrap);
  }

 private:
  const core::Executor& executor_;
};

[[maybe_unused]] const bool registered =
    core::register_plugin("cuda", "shmem.nvshmem", core::make_plugin<Provider>);

}  // namespace
}  // namespace gpubridge::nvshmem
