// Products of 16 x 16 tiles in shared memory, by a team of 32 threads, and copies to feed them.
//
// From Ampere on, 16-bit types use the tensor cores and copies are asynchronous. Everywhere else
// the same lanes get the same sums from plain arithmetic, so the kernels above this are the same.
#pragma once

#include "common.h"

#if defined(GPUBRIDGE_CUDA) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define GPUBRIDGE_AMPERE
#endif

namespace gpubridge::kernels {

inline constexpr int kTile = 16;

// The distance between rows of `columns`, a multiple of `kTile`, that puts any eight neighbouring
// rows in different banks.
template <class T>
__host__ __device__ constexpr int pitch_of(int columns) {
  return columns + kPackSize<T>;
}

__device__ __forceinline__ int team_lane() { return threadIdx.x % kTeam; }

// A lane's share of a tile of sums, laid out as by PTX's mma.m16n8k16. Four neighbouring lanes
// share two rows, and sums 2i and 2i + 1 are side by side.
struct Tile {
  static constexpr int kSums = 8;
  static constexpr int kLanesInRow = 4;

  // Which of the lane's two rows a sum is in.
  __device__ static constexpr int side(int sum) { return sum / 2 % 2; }
  __device__ static int row(int sum) { return team_lane() / kLanesInRow + 8 * side(sum); }
  __device__ static int column(int sum) {
    return team_lane() % kLanesInRow * 2 + sum % 2 + sum / 4 * 8;
  }

  float sums[kSums];
};

// How the right-hand factor is stored.
enum class Right { kAsIs, kTransposed };

// A left-hand factor, to be used in several products.
template <class T, class = void>
class Factor {
 public:
  __device__ Factor(const T* tile, int pitch) : tile_(tile), pitch_(pitch) {}

  template <Right kRight>
  __device__ void add_product(const T* right, int pitch, Tile& to) const {
    using Four = Pack<T, 4>;
#pragma unroll 1
    for (int k = 0; k < kTile; k += 4) {
#pragma unroll
      for (int sum = 0; sum < Tile::kSums; ++sum) {
        const Four a = Four::load(tile_ + Tile::row(sum) * pitch_ + k);
        if constexpr (kRight == Right::kTransposed) {
          const Four b = Four::load(right + Tile::column(sum) * pitch + k);
#pragma unroll
          for (int i = 0; i < 4; ++i) to.sums[sum] += a[i] * b[i];
        } else {
          const T* b = right + k * pitch + Tile::column(sum);
#pragma unroll
          for (int i = 0; i < 4; ++i) to.sums[sum] += a[i] * static_cast<float>(b[i * pitch]);
        }
      }
    }
  }

 private:
  const T* tile_;
  int pitch_;
};

#ifdef GPUBRIDGE_AMPERE

__device__ __forceinline__ unsigned shared_address(const void* memory) {
  return static_cast<unsigned>(__cvta_generic_to_shared(memory));
}

// ldmatrix reads four 8 x 8 quarters. Each lane names one row, eight lanes to a quarter.
template <class T>
class Factor<T, std::enable_if_t<sizeof(T) == 2>> {
 public:
  __device__ Factor(const T* tile, int pitch) { load(down_then_across(tile, pitch), a_); }

  template <Right kRight>
  __device__ void add_product(const T* right, int pitch, Tile& to) const {
    unsigned b[4];
    if constexpr (kRight == Right::kTransposed) {
      load(across_then_down(right, pitch), b);
    } else {
      load_transposed(down_then_across(right, pitch), b);
    }
    multiply(b[0], b[1], to.sums);
    multiply(b[2], b[3], to.sums + 4);
  }

 private:
  __device__ static unsigned down_then_across(const T* tile, int pitch) {
    return shared_address(tile + team_lane() % 16 * pitch + team_lane() / 16 * 8);
  }
  __device__ static unsigned across_then_down(const T* tile, int pitch) {
    const int lane = team_lane();
    return shared_address(tile + (lane % 8 + lane / 16 * 8) * pitch + lane / 8 % 2 * 8);
  }

  __device__ static void load(unsigned row, unsigned (&to)[4]) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row)
                 : "memory");
  }
  __device__ static void load_transposed(unsigned row, unsigned (&to)[4]) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row)
                 : "memory");
  }

  __device__ void multiply(unsigned b0, unsigned b1, float* c) const {
#define GPUBRIDGE_MMA(type)                                                           \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
               : "r"(a_[0]), "r"(a_[1]), "r"(a_[2]), "r"(a_[3]), "r"(b0), "r"(b1))
    if constexpr (std::is_same_v<T, half>) {
      GPUBRIDGE_MMA("f16");
    } else {
      GPUBRIDGE_MMA("bf16");
    }
#undef GPUBRIDGE_MMA
  }

  unsigned a_[4];
};

#endif

// Starts to copy an aligned pack to shared memory, or zeros if it is not `is_present`. `from` is a
// valid address either way.
template <class T>
__device__ __forceinline__ void start_copy(T* to, const T* from, bool is_present) {
#ifdef GPUBRIDGE_AMPERE
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(is_present ? 16 : 0)
               : "memory");
#else
  (is_present ? Pack<T>::load(from) : Pack<T>{}).store(to);
#endif
}

// The same for the pack at `row` and `column` of a matrix that is surrounded by zeros.
template <class T>
struct Matrix {
  const T* data;
  size_t rows, columns, stride;
  bool is_in_packs;

  __device__ void start_copy(T* to, size_t row, size_t column) const {
    const bool is_present = row < rows && column < columns;
    const T* from = is_present ? data + row * stride + column : data;
    if (is_in_packs) return kernels::start_copy(to, from, is_present);
    Pack<T>::load(from, is_present ? count_within<T>(column, columns) : 0, false).store(to);
  }
};

// Makes a batch of the copies that this thread has started since the last. It may be empty.
__device__ __forceinline__ void end_batch() {
#ifdef GPUBRIDGE_AMPERE
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// A barrier, after which the block sees all but its latest `kPending` batches.
template <int kPending>
__device__ __forceinline__ void await_batches() {
#ifdef GPUBRIDGE_AMPERE
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
  __syncthreads();
}

}  // namespace gpubridge::kernels
