// Attention over packed sequences, with an online softmax, so that no score leaves the chip.
//
// A block takes some queries of one head of one sequence, 16 to a team, and steps through the keys.
#include "tile.h"

namespace gpubridge::kernels {
namespace {

// Sized for the 64 KiB of shared memory that every GPU has. A head that is wider than `kSlice` is
// shared among blocks, each of which computes all of the scores.
template <class T, bool kIsWide>
struct Tiling {
  static constexpr int kSlice = kIsWide ? 128 : 64;
  static constexpr int kKeys = (kIsWide ? 64 : 128) / sizeof(T);
  static constexpr int kTeams = kIsWide && sizeof(T) == 4 ? 2 : 4;
  static constexpr int kQueries = kTeams * kTile;
  static constexpr int kThreads = kTeams * kTeam;

  // `head` is the head's size in whole tiles. The rest are offsets into shared memory.
  __host__ __device__ explicit Tiling(int head_size)
      : head(static_cast<int>(divide_up(head_size, kTile)) * kTile),
        slice(least(head, kSlice)),
        keys(kQueries * pitch_of<T>(head)),
        values(keys + kKeys * pitch_of<T>(head)),
        weights(values + kKeys * pitch_of<T>(slice)),
        end(weights + kQueries * pitch_of<T>(kKeys)) {}

  int head, slice, keys, values, weights, end;
};

template <class T>
struct Attention {
  const T *queries, *keys, *values;
  const int32_t* offsets;
  T* y;
  size_t query_stride, key_stride, value_stride;
  unsigned heads, heads_per_key, slices;
  int head_size;
  float scale;  // for powers of two
  bool is_causal, is_in_packs;
};

// Starts to copy `rows` x `columns` of a matrix, from row `first` on.
template <class T>
__device__ void start_rows(T* to, const Matrix<T>& from, size_t first, int rows, int columns) {
  const unsigned packs = columns / kPackSize<T>;
  for (unsigned i = threadIdx.x; i < rows * packs; i += blockDim.x) {
    const unsigned row = i / packs, column = i % packs * kPackSize<T>;
    from.start_copy(to + row * pitch_of<T>(columns) + column, first + row, column);
  }
}

// The softmax so far of a lane's two rows.
struct RunningSoftmax {
  float greatest[2] = {-INFINITY, -INFINITY};
  float total[2] = {0, 0};  // of this lane's columns

  // Turns scores into weights, and rescales the earlier keys' `output` to match.
  template <int kScores, int kOutputs>
  __device__ __forceinline__ void add(Tile (&scores)[kScores], Tile (&output)[kOutputs]) {
    float next[2] = {greatest[0], greatest[1]}, shift[2], decay[2];
#pragma unroll
    for (int i = 0; i < kScores * Tile::kSums; ++i) {
      // This drops a NaN, but its weight will be NaN too.
      next[Tile::side(i)] =
          fmaxf(next[Tile::side(i)], scores[i / Tile::kSums].sums[i % Tile::kSums]);
    }
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      next[side] = across_lanes(next[side], Tile::kLanesInRow, Max{});
      shift[side] = next[side] == -INFINITY ? 0 : next[side];
      decay[side] = exp2f(greatest[side] - shift[side]);
      greatest[side] = next[side];
      total[side] *= decay[side];
    }
#pragma unroll
    for (int i = 0; i < kScores * Tile::kSums; ++i) {
      float& score = scores[i / Tile::kSums].sums[i % Tile::kSums];
      score = exp2f(score - shift[Tile::side(i)]);
      total[Tile::side(i)] += score;
    }
#pragma unroll
    for (int i = 0; i < kOutputs * Tile::kSums; ++i) {
      output[i / Tile::kSums].sums[i % Tile::kSums] *= decay[Tile::side(i)];
    }
  }
};

// Sums `sum` and `sum + 1`, times `factor`.
template <class T>
__device__ Pack<T, 2> pair_of(const Tile& tile, int sum, float factor = 1) {
  Pack<T, 2> pair{};
  pair.put(0, tile.sums[sum] * factor);
  pair.put(1, tile.sums[sum + 1] * factor);
  return pair;
}

template <class T, bool kIsWide>
__global__ void __launch_bounds__((Tiling<T, kIsWide>::kThreads))
    attention_kernel(const Attention<T> p) {
  using Sizes = Tiling<T, kIsWide>;
  constexpr int kKeys = Sizes::kKeys, kKeyTiles = kKeys / kTile,
                kSliceTiles = Sizes::kSlice / kTile;

  const unsigned head = blockIdx.x % p.heads, part = blockIdx.x / p.heads;
  const int first_column = part % p.slices * Sizes::kSlice;
  const unsigned first_query = part / p.slices * Sizes::kQueries;
  const size_t start = p.offsets[blockIdx.y];
  const unsigned length = static_cast<unsigned>(p.offsets[blockIdx.y + 1] - start);
  if (first_query >= length) return;
  const unsigned key_count = p.is_causal ? least(length, first_query + Sizes::kQueries) : length;

  const auto rows_of = [&](const T* all, size_t stride, size_t own_head, int column) {
    return Matrix<T>{all + start * stride + own_head * p.head_size + column, length,
                     size_t(p.head_size - column), stride, p.is_in_packs};
  };
  const Matrix<T> queries = rows_of(p.queries, p.query_stride, head, 0);
  const Matrix<T> keys = rows_of(p.keys, p.key_stride, head / p.heads_per_key, 0);
  const Matrix<T> values = rows_of(p.values, p.value_stride, head / p.heads_per_key, first_column);

  const Sizes sizes(p.head_size);
  const int head_pitch = pitch_of<T>(sizes.head), slice_pitch = pitch_of<T>(sizes.slice);
  const int team_row = threadIdx.x / kTeam * kTile;
  T* const shared = dynamic_shared<T>();
  T* const weights = shared + sizes.weights + team_row * pitch_of<T>(kKeys);

  start_rows(shared, queries, first_query, Sizes::kQueries, sizes.head);
  start_rows(shared + sizes.keys, keys, 0, kKeys, sizes.head);
  end_batch();

  RunningSoftmax softmax;
  Tile output[kSliceTiles] = {};
  // The values arrive while the scores are computed, and the next keys while the values are summed.
  for (unsigned first_key = 0; first_key < key_count; first_key += kKeys) {
    start_rows(shared + sizes.values, values, first_key, kKeys, sizes.slice);
    end_batch();
    await_batches<1>();

    Tile scores[kKeyTiles] = {};
    for (int column = 0; column < sizes.head; column += kTile) {
      const Factor<T> left(shared + team_row * head_pitch + column, head_pitch);
#pragma unroll
      for (int tile = 0; tile < kKeyTiles; ++tile) {
        left.template add_product<Right::kTransposed>(
            shared + sizes.keys + tile * kTile * head_pitch + column, head_pitch, scores[tile]);
      }
    }
#pragma unroll
    for (int i = 0; i < kKeyTiles * Tile::kSums; ++i) {
      const int tile = i / Tile::kSums, sum = i % Tile::kSums;
      const unsigned key = first_key + tile * kTile + Tile::column(sum);
      const unsigned query = first_query + team_row + Tile::row(sum);
      const bool is_seen = key < length && (key <= query || !p.is_causal);
      scores[tile].sums[sum] = is_seen ? scores[tile].sums[sum] * p.scale : -INFINITY;
    }
    softmax.add(scores, output);
#pragma unroll
    for (int i = 0; i < kKeyTiles * Tile::kSums; i += 2) {
      const int tile = i / Tile::kSums, sum = i % Tile::kSums;
      pair_of<T>(scores[tile], sum)
          .store(weights + Tile::row(sum) * pitch_of<T>(kKeys) + tile * kTile + Tile::column(sum));
    }
    await_batches<0>();

    if (first_key + kKeys < key_count) {
      start_rows(shared + sizes.keys, keys, first_key + kKeys, kKeys, sizes.head);
    }
    end_batch();
    for (int key = 0; key < kKeys; key += kTile) {
      const Factor<T> left(weights + key, pitch_of<T>(kKeys));
#pragma unroll
      for (int tile = 0; tile < kSliceTiles; ++tile) {
        if (tile * kTile >= sizes.slice) continue;
        left.template add_product<Right::kAsIs>(
            shared + sizes.values + key * slice_pitch + tile * kTile, slice_pitch, output[tile]);
      }
    }
    __syncthreads();
  }

  const float factors[] = {1 / across_lanes(softmax.total[0], Tile::kLanesInRow, Sum{}),
                           1 / across_lanes(softmax.total[1], Tile::kLanesInRow, Sum{})};
#pragma unroll
  for (int i = 0; i < kSliceTiles * Tile::kSums; i += 2) {
    const int tile = i / Tile::kSums, sum = i % Tile::kSums;
    const unsigned query = first_query + team_row + Tile::row(sum);
    const int column = first_column + tile * kTile + Tile::column(sum);
    if (query >= length || column >= p.head_size) continue;
    pair_of<T>(output[tile], sum, factors[Tile::side(sum)])
        .store(p.y + ((start + query) * p.heads + head) * p.head_size + column,
               p.head_size - column, p.is_in_packs);
  }
}

template <class T, bool kIsWide>
void launch(Context& ctx, const DnnProblem& problem, const DnnOperands& operands) {
  using Sizes = Tiling<T, kIsWide>;
  const core::AttentionShape& shape = problem.attention;
  const auto [query_stride, key_stride, value_stride] = shape.row_strides;
  const size_t slices = divide_up(shape.head_size, Sizes::kSlice);
  dim3 grid = blocks(shape.heads * slices * divide_up(shape.max_length, Sizes::kQueries), 1);
  grid.y = static_cast<unsigned>(shape.sequences);
  const Attention<T> arguments{
      pointer<T>(operands.x),
      pointer<T>(operands.keys),
      pointer<T>(operands.values),
      pointer<int32_t>(operands.offsets),
      pointer<T>(operands.y),
      query_stride,
      key_stride,
      value_stride,
      static_cast<unsigned>(shape.heads),
      static_cast<unsigned>(shape.heads / shape.key_heads),
      static_cast<unsigned>(slices),
      static_cast<int>(shape.head_size),
      static_cast<float>(constant_of(problem) * M_LOG2E),
      shape.is_causal,
      is_in_packs<T>(problem, shape.head_size, query_stride, key_stride, value_stride)};
  ctx.launch(attention_kernel<T, kIsWide>, grid, dim3(Sizes::kThreads),
             SharedBytes{Sizes(arguments.head_size).end * sizeof(T)}, arguments);
}

void attention(Context& ctx, uint64_t problem_address, uint64_t operands_address) {
  with_layer(problem_address, operands_address, [&](auto& problem, auto& operands, auto* type) {
    using T = std::remove_pointer_t<decltype(type)>;
    const bool is_wide = problem.attention.head_size > size_t{Tiling<T, false>::kSlice};
    (is_wide ? launch<T, true> : launch<T, false>)(ctx, problem, operands);
  });
}

GPUBRIDGE_OP("gpubridge.attention", attention);

}  // namespace
}  // namespace gpubridge::kernels
