// Runs blocks, one after another, on one thread of the CPU.
//
// A fiber runs the threads of a warp as a plain loop. When one of them must wait, it keeps that
// fiber and an idle one carries on with the loop. Waits are settled only when nothing else can run:
// a warp's when all its lanes have stopped, and the barrier after a pass over all the warps. So a
// thread that exits needs no bookkeeping, and a wait that cannot be settled is a deadlock.
#ifndef GPUBRIDGE_HOST_BLOCK_H_
#define GPUBRIDGE_HOST_BLOCK_H_

#include <gpubridge/host/fiber.h>
#include <gpubridge/host/grid.h>
#include <gpubridge/host/meeting.h>
#include <gpubridge/host/task.h>
#include <gpubridge/host/vector_types.h>

#include <cstdarg>
#include <cstdio>
#include <stdexcept>

// Each library keeps its own copy of this state and of all code that touches it.
#pragma GCC visibility push(hidden)

inline thread_local uint3 threadIdx;
inline thread_local uint3 blockIdx;
inline thread_local dim3 blockDim;
inline thread_local dim3 gridDim;
inline thread_local int warpSize = 32;

namespace gpubridge::host::detail {

// A kernel with its arguments.
struct BoundKernel {
  void (*call)(const void* arguments);
  const void* arguments;
};

class Block;
inline thread_local Block* running_block;

class Block {
 public:
  Block() { idle_[idle_count_++] = &create_fiber(); }

  static Block& current() {
    if (!running_block) throw_outside_kernel();
    return *running_block;
  }

  // Runs blocks of `grid` until none is left. After a failure, fibers are stranded in the middle of
  // the kernel, so this returns false and the object must not run again.
  bool run(Grid& grid, BoundKernel kernel, void* shared) noexcept {
    grid_ = &grid;
    kernel_ = kernel;
    shared_ = shared;
    chunk_ = {};
    stranded_ = false;
    lay_out_threads();
    if (!start_block()) return true;
    enter_warp(0);
    home_.adopt_thread();
    running_block = this;
    home_.switch_to(choose_fiber());
    running_block = nullptr;
    return !stranded_;
  }

  unsigned stacks() const { return fiber_count_; }
  unsigned lane() const { return thread_ - warp_start_; }
  void* dynamic_shared() const { return shared_; }

  // Waits for the whole block, and returns how many threads voted true.
  GPUBRIDGE_INLINE unsigned barrier(bool vote) {
    votes_ += vote;
    suspend(warp_->at_barrier);
    return barrier_votes_;
  }

  // Waits for the lanes in `mask`. The result lasts until this thread next waits.
  GPUBRIDGE_INLINE const Meeting& meet(Collective collective, LaneMask mask, uint64_t value) {
    if (collective != Collective::kActiveMask) {
      mask &= all_lanes_;
      if (!(mask & lane_bit(lane()))) fail_outside_mask(mask);
    }
    offers_[thread_] = {mask, value, collective};
    suspend(warp_->at_meeting);
    return meeting_;
  }

  // Lets every other thread of the block run.
  __attribute__((noinline)) void yield() {
    unsettled_ = true;
    suspend(warp_->runnable);
  }

  // Notes an operation that a thread waiting on memory would repeat.
  void poll() {
    if (++polls_ >= kPatience) yield();
  }

  // Fails the launch. Like a GPU, this runs no destructors.
  [[noreturn]] __attribute__((noinline, cold, format(printf, 2, 3))) void fail(const char* format,
                                                                               ...) {
    char cause[kMessageBytes];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    grid_->fail(blockIdx, threads_[thread_].index, cause);
    abandon();
  }

 private:
  // How many polls a thread, or meetings a warp, gets before the others have a turn.
  static constexpr unsigned kPatience = 64;

  // A lane in none of these sets is ready, running, not yet started or gone.
  struct Warp {
    LaneMask runnable, at_barrier, at_meeting;
  };

  struct Thread {
    uint3 index;
    Fiber* fiber;  // while it is suspended
  };

  [[noreturn]] __attribute__((noinline, cold)) static void throw_outside_kernel() {
    throw std::logic_error("device code was called outside a kernel; launch it with ctx.launch");
  }

  // An idle fiber may wake on another CPU thread, so the loop here must not hold the address of a
  // thread-local variable: whatever uses one is out of line.
  static void fiber_main() {
    Block& block = *running_block;
    Fiber& self = *block.running_;
    self.landed();
    for (;;) {
      block.run_threads();
      block.idle_[block.idle_count_++] = &self;
      self.switch_to(block.choose_fiber());
    }
  }

  GPUBRIDGE_INLINE void run_threads() {
    try {
      while (unstarted_ < warp_end_) {
        enter_thread(unstarted_++);
        kernel_.call(kernel_.arguments);
      }
      return;
    } catch (...) {
      report_exception();
    }
    abandon();  // only once the handler has ended and freed the exception
  }

  __attribute__((noinline, cold)) void report_exception() {
    grid_->fail(blockIdx, threadIdx, exception_text());
  }

  GPUBRIDGE_INLINE void suspend(LaneMask& set) {
    Fiber& self = *running_;
    set |= lane_bit(lane());
    threads_[thread_].fiber = &self;
    self.switch_to(choose_fiber());
  }

  [[noreturn]] __attribute__((noinline, cold)) void abandon() {
    stranded_ = true;
    running_->switch_to(home_);
    __builtin_unreachable();
  }

  __attribute__((noinline)) Fiber& choose_fiber() {
    if (!ready_) return *(running_ = &find_work());
    return *(running_ = &resume_ready_lane());
  }

  Fiber& resume_ready_lane() {
    enter_thread(warp_start_ + lowest_lane(ready_));
    ready_ &= ready_ - 1;
    return *threads_[thread_].fiber;
  }

  __attribute__((noinline)) Fiber& find_work() {
    while (!ready_) {
      if (unstarted_ < warp_end_) return take_idle_fiber();
      if (warp_->at_meeting && settle_meetings()) break;
      if (warp_end_ < size_) {
        enter_warp(warp_ - warps_ + 1);
      } else if (settle_block() || start_block()) {
        enter_warp(0);
      } else {
        return home_;
      }
    }
    return resume_ready_lane();
  }

  bool settle_meetings() {
    if (++meetings_ > kPatience) {
      unsettled_ = true;
      return false;
    }
    const LaneMask busy = warp_->runnable | warp_->at_barrier;
    ready_ = meeting_.resolve(offers_ + warp_start_, warp_->at_meeting, busy);
    warp_->at_meeting &= ~ready_;
    return ready_ != 0;
  }

  // Ends a pass over the warps, and returns whether any thread is left.
  bool settle_block() {
    // This block may be waiting on memory for the one that failed.
    if (grid_->failed()) abandon();
    if (std::exchange(unsettled_, false)) return true;
    LaneMask released = 0;
    for (Warp* warp = warps_; warp <= warp_; ++warp) {
      if (warp->at_meeting) fail_deadlocked(*warp);
      warp->runnable = std::exchange(warp->at_barrier, 0);
      released |= warp->runnable;
    }
    barrier_votes_ = std::exchange(votes_, 0);
    return released != 0;
  }

  [[noreturn]] void fail_deadlocked(const Warp& warp) {
    thread_ = (&warp - warps_) * warp_size_ + lowest_lane(warp.at_meeting);
    fail(
        "deadlock: it waits for lanes %#llx of its warp, but some of them wait at __syncthreads, "
        "at another kind of warp operation or with another mask",
        offers_[thread_].mask);
  }

  [[noreturn]] void fail_outside_mask(LaneMask mask) {
    fail(
        "lane %u is not in the mask %#llx of its own warp operation; at warp size %u, name the "
        "whole warp with gpubridge::kAllLanes",
        lane(), mask, warp_size_);
  }

  Fiber& take_idle_fiber() {
    if (idle_count_) return *idle_[--idle_count_];
    try {
      return create_fiber();
    } catch (...) {
      report_exception();  // the kernel in between may be noexcept
    }
    abandon();
  }

  __attribute__((noinline, cold)) Fiber& create_fiber() {
    fibers_[fiber_count_].create(fiber_main, fiber_count_);
    return fibers_[fiber_count_++];
  }

  void lay_out_threads() {
    thread_index_ = &threadIdx;
    gridDim = grid_->blocks();
    blockDim = grid_->threads();
    warpSize = warp_size_ = grid_->warp_size();
    all_lanes_ = first_lanes(warp_size_);
    size_ = 0;
    const dim3 extent = blockDim;
    for (unsigned z = 0; z < extent.z; ++z) {
      for (unsigned y = 0; y < extent.y; ++y) {
        for (unsigned x = 0; x < extent.x; ++x) threads_[size_++].index = {x, y, z};
      }
    }
  }

  bool start_block() {
    unstarted_ = 0;
    return grid_->next_block(chunk_, blockIdx);
  }

  void enter_warp(size_t index) {
    warp_ = &warps_[index];
    warp_start_ = index * warp_size_;
    warp_end_ = warp_start_ + warp_size_ < size_ ? warp_start_ + warp_size_ : size_;
    ready_ = std::exchange(warp_->runnable, 0);
    meetings_ = 0;
  }

  void enter_thread(unsigned thread) {
    thread_ = thread;
    polls_ = 0;
    *thread_index_ = threads_[thread].index;
  }

  // The launch.
  Grid* grid_ = nullptr;
  BoundKernel kernel_{};
  uint3* thread_index_ = nullptr;  // this CPU thread's threadIdx
  void* shared_ = nullptr;
  Grid::Chunk chunk_{};
  LaneMask all_lanes_ = 0;
  unsigned size_ = 0, warp_size_ = 0;
  bool stranded_ = false;

  // The block. Threads start in order.
  unsigned unstarted_ = 0;
  unsigned votes_ = 0, barrier_votes_ = 0;
  bool unsettled_ = false;  // a thread or a warp gave up its turn in this pass

  // The warp and the thread whose turn it is.
  Warp* warp_ = nullptr;
  LaneMask ready_ = 0;
  unsigned warp_start_ = 0, warp_end_ = 0, meetings_ = 0;
  unsigned thread_ = 0, polls_ = 0;

  Fiber* running_ = nullptr;
  unsigned fiber_count_ = 0, idle_count_ = 0;
  Fiber home_;

  Meeting meeting_;
  Warp warps_[kMaxBlockThreads / 32] = {};
  Thread threads_[kMaxBlockThreads];
  Offer offers_[kMaxBlockThreads];
  Fiber fibers_[kMaxBlockThreads];
  Fiber* idle_[kMaxBlockThreads];
};

// Native bodies may use atomics and fences too.
inline void poll() {
  if (running_block) running_block->poll();
}

}  // namespace gpubridge::host::detail
#pragma GCC visibility pop

#endif  // GPUBRIDGE_HOST_BLOCK_H_
