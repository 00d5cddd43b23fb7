// libnvshmem_host.so.3: one PE, to which no other's heap is mapped. It exits where NVSHMEM does.
//
// Each call on a stream can exit, some whenever PEs share a GPU. Only the two that a benchmark
// times are exported, so that the provider cannot come to depend on the rest.
#include <nvshmem_host.h>

#include <cstring>
#include <thread>

#include "core/context.h"
#include "core/memory.h"
#include "core/stream.h"
#include "core/transfer.h"
#include "cuda/common.h"

using namespace standin;

namespace {

constexpr size_t kNetworkStateBytes = 8384;
constexpr char kIdMark = 42;

int status = NVSHMEM_STATUS_NOT_INITIALIZED;
int rank, size;
void* registered_state;

int number_in(const char* variable, int fallback) {
  const char* text = std::getenv(variable);
  return text ? std::atoi(text) : fallback;
}

template <class Body>
int nvshmem_call(const char* name, Body body) {
  return enter<Entry::kLocked>(name, [](Error error) { return static_cast<int>(error); }, body);
}

// For the entry points that cannot return an error.
template <class Body>
void or_exit(const char* name, Body body) {
  const int failure = nvshmem_call(name, [&] {
    require(status >= NVSHMEM_STATUS_IS_INITIALIZED, "NVSHMEM has not been initialised");
    body();
  });
  if (failure == 0) return;
  std::fprintf(stderr, "stand-in: %s exits: %s\n", name, last_rejection());
  std::_Exit(255);
}

}  // namespace

void nvshmemx_vendor_get_version_info(int* major, int* minor, int* patch) {
  *major = NVSHMEM_VENDOR_MAJOR_VERSION;
  *minor = number_in("GPUBRIDGE_STANDIN_NVSHMEM_MINOR", NVSHMEM_VENDOR_MINOR_VERSION);
  *patch = NVSHMEM_VENDOR_PATCH_VERSION;
}

int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t* id) {
  return nvshmem_call(__func__,
                      [&] { std::memset(deref(id).internal, kIdMark, sizeof id->internal); });
}

int nvshmemx_set_attr_uniqueid_args(int own, int count, const nvshmemx_uniqueid_t* id,
                                    nvshmemx_init_attr_t* attributes) {
  auto& arguments = attributes->args.uid_args;
  arguments = {arguments.version, const_cast<nvshmemx_uniqueid_t*>(id), own, count};
  return 0;
}

int nvshmemid_hostlib_init_attr(int, int* provided, unsigned flags,
                                nvshmemx_init_attr_t* attributes, nvshmemi_version_t,
                                nvshmemx_device_lib_init_cb locate) {
  enum { kWorks, kCannotUseTheGpu, kWaitsForEver };
  const int outcome = number_in("GPUBRIDGE_STANDIN_NVSHMEM_INIT", kWorks);
  while (outcome == kWaitsForEver) std::this_thread::sleep_for(std::chrono::hours(1));
  void* network = nullptr;
  locate(&registered_state, &network);
  return nvshmem_call(__func__, [&] {
    require(status == NVSHMEM_STATUS_NOT_INITIALIZED, "only one PE at a time is modelled");
    current_context();
    if (flags == NVSHMEMX_INIT_WITH_UNIQUEID) {
      const auto& arguments = deref(attributes).args.uid_args;
      require(deref(arguments.id).internal[UNIQUEID_PADDING - 1] == kIdMark, "there is no such id");
      rank = arguments.myrank;
      size = arguments.nranks;
    } else {
      require(flags == 0 && !attributes, "a launcher's bootstrap takes no attributes");
      rank = number_in("PMI_RANK", 0);
      size = number_in("PMI_SIZE", 1);
    }
    deref(provided) = NVSHMEM_THREAD_SERIALIZED;
    // Like NVSHMEM, it does not report that failure.
    status = outcome == kWorks ? NVSHMEM_STATUS_IS_INITIALIZED : NVSHMEM_STATUS_IS_BOOTSTRAPPED;
    fill_async(
        {reinterpret_cast<uint64_t>(registered_state), 1, 1, sizeof(nvshmemi_device_host_state_t)},
        kLegacyStream);
    fill_async({reinterpret_cast<uint64_t>(network), 2, 1, kNetworkStateBytes}, kLegacyStream);
  });
}

int nvshmemid_init_status() { return status; }

void nvshmemid_hostlib_finalize(void* state, void*) {
  or_exit(__func__, [&] {
    require(state == registered_state, "that device state was never registered");
    current_context();
    status = NVSHMEM_STATUS_NOT_INITIALIZED;
  });
}

int nvshmem_my_pe() { return rank; }
int nvshmem_n_pes() { return size; }

void* nvshmem_align(size_t alignment, size_t bytes) {
  uint64_t address = 0;
  or_exit(__func__, [&] {
    require(alignment <= 256, "larger alignments are not modelled");
    if (bytes <= available_bytes(current_context())) address = allocate(MemoryKind::kDevice, bytes);
  });
  return reinterpret_cast<void*>(address);
}

void nvshmem_free(void* memory) {
  or_exit(__func__, [&] { free_device(reinterpret_cast<uint64_t>(memory)); });
}

void* nvshmem_ptr(const void* memory, int pe) {
  or_exit(__func__, [&] { require(pe >= 0 && pe < size, "there is no such PE"); });
  return pe == rank ? const_cast<void*>(memory) : nullptr;
}

void nvshmem_barrier_all() {
  or_exit(__func__, [] { current_context(); });
}

void nvshmemx_putmem_on_stream(void* to, const void* from, size_t bytes, int pe, cudaStream_t on) {
  or_exit(__func__, [&] {
    require(pe == rank, "only a put to this PE itself is modelled");
    copy_async(reinterpret_cast<uint64_t>(to), reinterpret_cast<uint64_t>(from), bytes,
               reinterpret_cast<Handle>(on));
  });
}

int nvshmemx_float_sum_reduce_on_stream(nvshmem_team_t team, float* to, const float* from, size_t,
                                        cudaStream_t on) {
  or_exit(__func__, [&] {
    require(team == NVSHMEM_TEAM_WORLD && size == 1, "only a PE that is alone is modelled");
    require(to == from, "only a reduction in place is modelled");
    current_stream_at(reinterpret_cast<Handle>(on));
  });
  return 0;
}
