// What the CPU threads of one launch share: the blocks still to run, and the first failure.
#ifndef GPUBRIDGE_HOST_GRID_H_
#define GPUBRIDGE_HOST_GRID_H_

#include <gpubridge/abi.h>
#include <gpubridge/host/task.h>
#include <gpubridge/host/vector_types.h>

#include <atomic>
#include <cstdio>
#include <stdexcept>

#pragma GCC visibility push(hidden)
namespace gpubridge::host::detail {

inline constexpr unsigned kMaxBlockThreads = 1024;

// The most stacks that a launch uses, and that are kept afterwards. Each takes two of the 65,530
// memory mappings that Linux allows a process by default.
inline constexpr unsigned kStackBudget = 8192;

class Grid {
 public:
  // How many blocks a worker has claimed and not yet started.
  using Chunk = uint64_t;

  Grid(const gpubridge_grid& shape, const gpubridge_host& host)
      : blocks_(shape.blocks[0], shape.blocks[1], shape.blocks[2]),
        threads_(shape.threads[0], shape.threads[1], shape.threads[2]),
        warp_size_(host.warp_size),
        count_(uint64_t{blocks_.x} * blocks_.y * blocks_.z) {
    const unsigned block_size = threads_.x * threads_.y * threads_.z;
    workers_ = clamp(kStackBudget / block_size, clamp(host.threads, count_));
    chunk_size_ = clamp(count_ / (workers_ * kChunksPerWorker), kChunkThreads / block_size);
  }

  dim3 blocks() const { return blocks_; }
  dim3 threads() const { return threads_; }
  unsigned warp_size() const { return warp_size_; }
  size_t workers() const { return workers_; }

  // Moves `index` to a worker's next block, if there is one. Chunks are claimed in order, so a
  // block that waits on memory for an earlier one, as a single-pass scan does, gets its answer.
  bool next_block(Chunk& chunk, uint3& index) {
    if (chunk > 0) {
      --chunk;
      if (++index.x < blocks_.x) return true;
      index.x = 0;
      if (++index.y < blocks_.y) return true;
      index.y = 0;
      ++index.z;
      return true;
    }
    const uint64_t first = claimed_.fetch_add(chunk_size_, std::memory_order_relaxed);
    if (first >= count_) return false;
    chunk = clamp(count_ - first, chunk_size_) - 1;
    const uint64_t row = first / blocks_.x;
    index = make_uint3(first % blocks_.x, row % blocks_.y, row / blocks_.y);
    return true;
  }

  bool failed() const { return failed_.load(std::memory_order_relaxed); }

  void fail(uint3 block, uint3 thread, const char* cause) {
    if (failed_.exchange(true)) return;
    std::snprintf(message_, sizeof message_,
                  "a kernel failed in block (%u, %u, %u), thread (%u, %u, %u): %.400s", block.x,
                  block.y, block.z, thread.x, thread.y, thread.z, cause);
  }

  // For after the workers have returned.
  void throw_if_failed() const {
    if (failed()) throw std::runtime_error(message_);
  }

 private:
  // Chunks are small enough to even out the load, and large enough that claims are rare.
  static constexpr uint64_t kChunksPerWorker = 8;
  static constexpr uint64_t kChunkThreads = 1 << 16;

  static uint64_t clamp(uint64_t value, uint64_t most) {
    return value < 1 ? 1 : value < most ? value : most;
  }

  dim3 blocks_, threads_;
  unsigned warp_size_;
  uint64_t count_, workers_, chunk_size_;
  std::atomic<bool> failed_{false};
  char message_[kMessageBytes];
  std::atomic<uint64_t> claimed_{0};
};

}  // namespace gpubridge::host::detail
#pragma GCC visibility pop

#endif  // GPUBRIDGE_HOST_GRID_H_
