// The host's collectives, through the Gloo in libtorch.
#define USE_C10D_GLOO

#include <ATen/ops/from_blob.h>
#include <c10/util/ScopeExit.h>

#include <future>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "core/collectives.h"
#include "core/registry.h"
#include "gpubridge/bridge/src/ffi/collectives.rs.h"
#include "gpubridge/detail/torch_types.h"
#include "torch/meeting.h"

namespace gpubridge::libtorch {
namespace {

using core::Collective;
using Kind = core::CollectiveKind;

// Rust keeps the deadlines. The first only ends a thread whose peer died while they connected.
constexpr std::chrono::minutes kConnecting{10};
constexpr std::chrono::hours kNever{24 * 365};

// In the order of `gpubridge_shmem_reduction`.
constexpr c10d::ReduceOp::RedOpType kReductions[] = {c10d::ReduceOp::SUM, c10d::ReduceOp::MIN,
                                                     c10d::ReduceOp::MAX};

at::Tensor tensor_at(size_t address, size_t len, c10::ScalarType type = c10::kByte) {
  return at::from_blob(reinterpret_cast<void*>(address), {static_cast<int64_t>(len)}, type);
}

std::shared_ptr<gloo::transport::Device> listen() {
  const char* interface = std::getenv("GLOO_SOCKET_IFNAME");
  try {
    return interface && *interface ? c10d::ProcessGroupGloo::createDeviceForInterface(interface)
                                   : c10d::ProcessGroupGloo::createDeviceForHostname("127.0.0.1");
  } catch (const std::exception& error) {
    throw Error(GPUBRIDGE_UNAVAILABLE,
                std::string("Gloo cannot listen; check GLOO_SOCKET_IFNAME: ") + error.what());
  }
}

// A rank's connections. Its collectives block.
class Group {
 public:
  Group(const c10::intrusive_ptr<Meeting>& meeting, int rank, int size) : rank_(rank), size_(size) {
    using c10d::ProcessGroupGloo;
    const auto options = ProcessGroupGloo::Options::create(kConnecting);
    options->devices = {listen()};
    options->threads = 1;
    backend_ = c10::make_intrusive<ProcessGroupGloo>(meeting, rank, size, options);
    barrier();
    backend_->setTimeout(kNever);
  }

  void barrier() const { backend_->barrier()->wait(); }

  void run(const Collective& request) const {
    check_agreement(request);
    const size_t whole = request.bytes * size_;
    std::vector<at::Tensor> from{tensor_at(request.from, request.bytes)};
    switch (request.kind) {
      case Kind::Broadcast: {
        c10d::BroadcastOptions options;
        options.rootRank = request.root;
        backend_->broadcast(from, options)->wait();
        break;
      }
      case Kind::AllGather: {
        std::vector<std::vector<at::Tensor>> to{tensor_at(request.to, whole).chunk(size_)};
        backend_->allgather(to, from)->wait();
        break;
      }
      case Kind::AllToAll: {
        at::Tensor all = tensor_at(request.from, whole), to = tensor_at(request.to, whole);
        std::vector<int64_t> equal_parts;
        backend_->alltoall_base(to, all, equal_parts, equal_parts)->wait();
        break;
      }
      case Kind::AllReduce:
        reduce(request.to, request.len, request.dtype, request.reduction);
        break;
      case Kind::ReduceScatter: {
        const at::Tensor all = tensor_at(request.from, whole).clone();
        reduce(reinterpret_cast<size_t>(all.data_ptr()), request.len * size_, request.dtype,
               request.reduction);
        tensor_at(request.to, request.bytes).copy_(all.chunk(size_)[rank_]);
        break;
      }
    }
  }

  // Gloo has no abort, but one receive that times out fails all that its context is doing.
  void interrupt() const noexcept {
    for (int peer = 0; peer < size_; ++peer) {
      try {
        uint8_t unsent = 0;
        std::vector<at::Tensor> into{tensor_at(reinterpret_cast<size_t>(&unsent), 1)};
        if (peer != rank_) backend_->recv(into, peer, 0)->wait(std::chrono::milliseconds(1));
      } catch (const std::exception&) {
        // It timed out, or this peer's connection had failed already.
      }
    }
  }

 private:
  // Gloo ends the process if a peer sends more than was expected, so the requests are compared.
  void check_agreement(const Collective& request) const {
    const auto what = static_cast<int64_t>(request.kind) | request.dtype << 8 |
                      request.reduction << 16 | int64_t{request.root} << 24;
    const auto len = static_cast<int64_t>(request.len);
    const std::array<int64_t, 4> own{what, ~what, len, ~len};
    std::array<int64_t, 4> least = own;
    reduce(reinterpret_cast<size_t>(least.data()), least.size(), GPUBRIDGE_I64, /*min*/ 1);
    if (least != own) {
      throw Error(GPUBRIDGE_PEER_FAILURE,
                  "the ranks disagree on a collective's kind, length, type, reduction or root");
    }
  }

  void reduce(size_t address, size_t len, uint32_t dtype, uint32_t reduction) const {
    // Gloo has no wide unsigned types. Signed ones add alike, and with the top bit flipped, they
    // also compare alike.
    const bool is_unsigned = dtype == GPUBRIDGE_U32 || dtype == GPUBRIDGE_U64;
    std::vector<at::Tensor> data{tensor_at(address, len, detail::kTorchTypes[dtype - is_unsigned])};
    c10d::AllreduceOptions options;
    options.reduceOp = kReductions[reduction];
    const auto flip = [&] {
      if (is_unsigned && kReductions[reduction] != c10d::ReduceOp::SUM) {
        data[0].bitwise_xor_(dtype == GPUBRIDGE_U32 ? int64_t{INT32_MIN} : INT64_MIN);
      }
    };
    flip();
    backend_->allreduce(data, options)->wait();
    flip();
  }

  const int rank_, size_;
  c10::intrusive_ptr<c10d::Backend> backend_;
};

// What a communicator shares with its queued work, its graphs and its threads.
class Rank {
 public:
  void join(const c10::intrusive_ptr<Meeting>& meeting, int rank, int size) {
    attempt([&] {
      auto group = std::make_shared<Group>(meeting, rank, size);
      const std::lock_guard lock(mutex_);
      if (!is_aborted_) group_ = std::move(group);
    });
    meeting->close();
  }

  // Does nothing after an abort. Returns false if this or anything earlier has failed.
  template <class Work>
  bool with_group(Work&& work) {
    std::unique_lock lock(mutex_);
    if (!group_ || failure_) return false;
    std::shared_ptr<Group> group = group_;
    ++running_;
    lock.unlock();
    const bool has_succeeded = attempt([&] { work(*group); });
    group.reset();
    lock.lock();
    --running_;
    changed_.notify_all();
    return has_succeeded;
  }

  void check() {
    const std::lock_guard lock(mutex_);
    if (failure_) throw *failure_;
  }

  void wait_for_abort() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_aborted_; });
  }

  // Returns once Gloo touches none of our memory.
  void abort() {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Group> group = std::move(group_);
    if (group && running_ > 0) group->interrupt();
    changed_.wait(lock, [&] { return running_ == 0; });
    is_aborted_ = true;
    changed_.notify_all();
  }

 private:
  template <class Work>
  bool attempt(Work&& work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      fail(error);
    } catch (const c10::Error& error) {
      fail(Error(GPUBRIDGE_VENDOR, error.what_without_backtrace()));
    } catch (const std::exception& error) {
      fail(Error(GPUBRIDGE_PEER_FAILURE, std::string("Gloo lost a rank: ") + error.what()));
    }
    return false;
  }

  void fail(const Error& error) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = error;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Group> group_;
  std::optional<Error> failure_;
  int running_ = 0;
  bool is_aborted_ = false;
};

class GlooCommunicator final : public core::Communicator {
 public:
  GlooCommunicator(const std::string& folder, int rank, int size)
      : meeting_(c10::make_intrusive<Meeting>(folder)) {
    begin([own = rank_, meeting = meeting_, rank, size] { own->join(meeting, rank, size); });
  }

  ~GlooCommunicator() override { abort(); }

  bool is_ready() const override {
    const bool has_ended = begun_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    if (!is_flushing_) rank_->check();
    return has_ended;
  }

  void submit(const core::Stream& stream, const Collective& request) const override {
    const bool reduces = request.kind == Kind::AllReduce || request.kind == Kind::ReduceScatter;
    if (reduces && (request.dtype == GPUBRIDGE_I16 || request.dtype == GPUBRIDGE_U16)) {
      throw Error(GPUBRIDGE_UNSUPPORTED, "Gloo cannot reduce 16-bit integers; use 32-bit ones");
    }
    submitting = this;
    const auto end = c10::make_scope_exit([] { submitting = nullptr; });
    stream.enqueue({Task::run, Task::destroy, new Task{rank_, request}});
  }

  // A rank that closed its sockets first could cut off what it had sent. If a peer has gone
  // already, it needs nothing more, so a failure here is none of the communicator's.
  void flush() const override {
    rank_->check();
    is_flushing_ = true;
    begin([rank = rank_] { rank->with_group([](const Group& group) { group.barrier(); }); });
  }

  void abort() const noexcept override {
    meeting_->close();
    rank_->abort();
  }

 private:
  struct Task {
    bool operator()() const {
      return rank->with_group([&](const Group& group) { group.run(request); });
    }

    static const char* run(void* state, const gpubridge_host*) {
      const Task& task = *static_cast<Task*>(state);
      if (submitting) {
        // The stream is immediate. `submit` must not block, so its caller waits in `is_ready`.
        submitting->begin(task);
      } else if (!task()) {
        // The stream must not go on with garbage until Rust has heard of the failure.
        task.rank->wait_for_abort();
      }
      return nullptr;
    }
    static void destroy(void* state) { delete static_cast<Task*>(state); }

    std::shared_ptr<Rank> rank;
    Collective request;
  };

  // Unlike std::async's, this thread is not waited for, since connecting cannot be interrupted.
  template <class Work>
  void begin(Work work) const {
    std::packaged_task<void()> task(std::move(work));
    begun_ = task.get_future();
    std::thread(std::move(task)).detach();
  }

  static inline thread_local const GlooCommunicator* submitting = nullptr;

  const c10::intrusive_ptr<Meeting> meeting_;
  const std::shared_ptr<Rank> rank_ = std::make_shared<Rank>();
  mutable std::future<void> begun_;
  mutable bool is_flushing_ = false;
};

class GlooProvider final : public core::CollectivesProvider {
 public:
  explicit GlooProvider(const core::Executor&) {}

  rust::Vec<uint8_t> make_id() const override {
    rust::Vec<uint8_t> id;
    for (const char byte : Meeting::create()) id.push_back(byte);
    return id;
  }

  bool has_preset_id() const override { return false; }
  rust::String setting_for_safe_graphs() const override { return ""; }

  std::unique_ptr<core::Communicator> join(rust::Slice<const uint8_t> id, uint32_t rank,
                                           uint32_t size) const override {
    return std::make_unique<GlooCommunicator>(std::string(id.begin(), id.end()), rank, size);
  }
};

[[maybe_unused]] const bool registered =
    core::register_plugin("host", "collectives.gloo", core::make_plugin<GlooProvider>);

}  // namespace
}  // namespace gpubridge::libtorch
