#include "nvshmem/runtime.h"

#include <netinet/in.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <future>
#include <optional>
#include <thread>

#include "gpubridge/bridge/src/ffi/shmem.rs.h"
#include "gpubridge/op.h"
#include "nvshmem/library.h"
#include "nvshmem/state.h"

namespace gpubridge::nvshmem {
namespace {

// From when a PE begins to join, until it has stopped NVSHMEM or failed without starting it.
std::atomic<bool> is_taken{false};

constexpr std::chrono::hours kLongestWait{24 * 365};

nvshmemx_uniqueid_t make_id() {
  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  if (const int status = library().get_id.function(&id)) {
    throw Error(
        GPUBRIDGE_VENDOR,
        "NVSHMEM could not make an id for its PEs to meet by; check "
        "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME, and that nvshmem_bootstrap_uid.so lies beside " +
            library().library.path(),
        status);
  }
  return id;
}

// With a session's address set, each PE's id holds that address and then a random number, which
// all must share. So it is cleared.
nvshmemx_uniqueid_t session_id() {
  struct Layout {
    int version;
    sockaddr_in6 address;
    uint64_t random;
  };
  nvshmemx_uniqueid_t id = make_id();
  std::memset(reinterpret_cast<char*>(&id) + offsetof(Layout, random), 0, sizeof Layout::random);
  return id;
}

// Without an id, NVSHMEM asks the launcher.
std::optional<nvshmemx_uniqueid_t> agree_on_id(uint32_t rank, const core::Bootstrap& bootstrap) {
  if (!bootstrap.is_on_one_machine()) {
    if (std::getenv("NVSHMEM_BOOTSTRAP_UID_SESSION_ID")) return session_id();
    return std::nullopt;
  }
  nvshmemx_uniqueid_t id = rank == 0 ? make_id() : nvshmemx_uniqueid_t{};
  const rust::Vec<uint8_t> all =
      bootstrap.all_gather({reinterpret_cast<const uint8_t*>(&id), sizeof id});
  std::memcpy(&id, all.data(), sizeof id);
  return id;
}

void start(const std::optional<nvshmemx_uniqueid_t>& id, int rank, int size) {
  const Library& api = library();
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  if (id) api.set_id.function(rank, size, &*id, &attributes);
  int threading = 0;
  const int status = api.init.function(
      NVSHMEM_THREAD_SERIALIZED, &threading, id ? NVSHMEMX_INIT_WITH_UNIQUEID : 0,
      id ? &attributes : nullptr,
      {NVSHMEM_VENDOR_MAJOR_VERSION, NVSHMEM_VENDOR_MINOR_VERSION, NVSHMEM_VENDOR_PATCH_VERSION},
      locate_original_state);
  // It reports success if only the PEs have met. Its next call would then try again, and exit.
  if (status != 0 || api.status.function() < NVSHMEM_STATUS_IS_INITIALIZED) {
    throw Error(GPUBRIDGE_VENDOR,
                std::string(status ? "NVSHMEM's PEs could not meet"
                                   : "NVSHMEM could not set up the GPU or reach another PE's") +
                    "; run with NVSHMEM_DEBUG=INFO for its reasons",
                status);
  }
  if (api.rank.function() != rank || api.size.function() != size) {
    throw Error(GPUBRIDGE_INVALID_ARGUMENT,
                "NVSHMEM makes this PE " + std::to_string(api.rank.function()) + " of " +
                    std::to_string(api.size.function()) + ", not " + std::to_string(rank) + " of " +
                    std::to_string(size) +
                    "; set NVSHMEM_BOOTSTRAP_PMI to the launcher's PMI, PMI-2 or PMIX, or "
                    "NVSHMEM_BOOTSTRAP_UID_SESSION_ID to PE 0's host:port");
  }
}

}  // namespace

Runtime::Runtime(const core::Executor& executor, const core::ShmemSettings& settings,
                 const core::Bootstrap& bootstrap)
    : executor_(executor),
      timeout_(
          std::min<uint64_t>(settings.timeout_ns, std::chrono::nanoseconds(kLongestWait).count())) {
  const Library& api = library();
  if (is_taken.exchange(true)) {
    throw Error(
        GPUBRIDGE_UNSUPPORTED,
        "NVSHMEM allows a process one PE of one world at a time, and cannot start again "
        "after a world that was not finalised; give each PE a process, and call `finalize`");
  }
  std::optional<nvshmemx_uniqueid_t> id;
  try {
    if (api.status.function() >= NVSHMEM_STATUS_IS_INITIALIZED) {
      throw Error(GPUBRIDGE_UNSUPPORTED,
                  "other code in this process has started NVSHMEM; make the world first");
    }
    require_usable_device();
    id = agree_on_id(settings.rank, bootstrap);
    make_original_state(executor);
  } catch (...) {
    is_taken = false;
    throw;
  }
  within_deadline("start",
                  [id, rank = settings.rank, size = settings.size] { start(id, rank, size); });
}

char* Runtime::allocate(size_t bytes) const {
  const auto memory = std::make_shared<void*>();
  within_deadline("allocate its heap", [=] { *memory = library().allocate.function(256, bytes); });
  if (!*memory) {
    throw Error(GPUBRIDGE_OUT_OF_MEMORY,
                "NVSHMEM has no room for a heap of " + std::to_string(bytes) +
                    " bytes; lower `Options::heap_bytes`, or raise NVSHMEM_SYMMETRIC_SIZE");
  }
  return static_cast<char*>(*memory);
}

void Runtime::barrier() const { within_deadline("pass a barrier", library().barrier.function); }

void Runtime::stop(char* allocation) const {
  require_usable_device();
  within_deadline("stop", [allocation] {
    void *state = nullptr, *network = nullptr;
    locate_original_state(&state, &network);
    library().free.function(allocation);
    library().finalize.function(state, network);
  });
  drop_original_state();
  is_taken = false;
}

// NVSHMEM waits for the whole device, and exits if that fails: after a fault, or during a capture.
void Runtime::require_usable_device() const {
  const core::Activation activation(executor_);
  check(cudaDeviceSynchronize(), "waiting for the device, as NVSHMEM must,");
}

// NVSHMEM waits for ever for a lost PE, and cannot be interrupted. So it gets a thread that can be
// left behind, and `work` must borrow nothing.
void Runtime::within_deadline(const char* what, std::function<void()> work) const {
  std::packaged_task<void()> task([&executor = executor_, work = std::move(work)] {
    const core::Activation activation(executor);
    work();
  });
  std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  if (done.wait_for(timeout_) == std::future_status::timeout) {
    throw Error(GPUBRIDGE_PEER_FAILURE,
                std::string("NVSHMEM did not ") + what +
                    " before the deadline; check that every PE is running, and restart this one");
  }
  done.get();
}

}  // namespace gpubridge::nvshmem
