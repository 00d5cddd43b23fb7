// Softmax and norms. A row is read once and stays in registers, unless it is longer than a block's
// registers hold. A short row takes part of a team, and a long one a whole block.
#include "common.h"

namespace gpubridge::kernels {
namespace {

constexpr int kMaxThreads = 512;
constexpr int kPacksPerThread = 4;

struct Rows {
  size_t count, columns;
  int width;  // the threads of a row: a power of two
  bool is_in_packs;
};

// A thread's share of a row, which it takes in spans of `kPacksPerThread` packs.
template <class T>
class Share {
 public:
  static constexpr int kSize = kPackSize<T>;
  static constexpr int kValues = kPacksPerThread * kSize;
  using Packs = Pack<T>[kPacksPerThread];

  __device__ explicit Share(const Rows& rows) : width_(rows.width), is_in_packs_(rows.is_in_packs) {
    const size_t row = (size_t{blockIdx.x} * blockDim.x + threadIdx.x) / width_;
    columns_ = row < rows.count ? rows.columns : 0;
    start = row * columns_;
    spans = divide_up(rows.columns, width_ * kValues);
  }

  // What is beyond the row, or in a null one, is zero.
  __device__ __forceinline__ void load(const T* all, size_t offset, size_t span, Packs& to) const {
#pragma unroll
    for (int pack = 0; pack < kPacksPerThread; ++pack) {
      const int count = all ? count_in(span, pack) : 0;
      to[pack] = count > 0 ? Pack<T>::load(all + offset + column(span, pack), count, is_in_packs_)
                           : Pack<T>{};
    }
  }

  // Writes `value(i)` for each value of a span.
  template <class Value>
  __device__ __forceinline__ void store(T* all, size_t span, Value value) const {
#pragma unroll
    for (int pack = 0; pack < kPacksPerThread; ++pack) {
      const int count = count_in(span, pack);
      if (count == 0) continue;
      Pack<T> values{};
#pragma unroll
      for (int i = 0; i < kSize; ++i) values.put(i, value(pack * kSize + i));
      values.store(all + start + column(span, pack), count, is_in_packs_);
    }
  }

  __device__ static float at(const Packs& packs, int i) { return packs[i / kSize][i % kSize]; }

  // Combines `term(i)` over the whole row, calling `enter(span)` before each span's.
  template <class Combine, class Enter, class Term>
  __device__ __forceinline__ float reduce(Combine combine, float total, Enter enter,
                                          Term term) const {
#pragma unroll 1
    for (size_t span = 0; span < spans; ++span) {
      enter(span);
#pragma unroll
      for (int pack = 0; pack < kPacksPerThread; ++pack) {
        const int count = count_in(span, pack);
        if (count == 0) continue;
#pragma unroll
        for (int i = 0; i < kSize; ++i) {
          if (i < count) total = combine(total, term(pack * kSize + i));
        }
      }
    }
    total = across_lanes(total, least(width_, kTeam), combine);
    if (width_ <= kTeam) return total;

    __shared__ float totals[kMaxThreads / kTeam];
    const int teams = width_ / kTeam;
    if (threadIdx.x % kTeam == 0) totals[threadIdx.x / kTeam] = total;
    __syncthreads();
    total = across_lanes(totals[threadIdx.x % teams], teams, combine);
    __syncthreads();
    return total;
  }

  size_t start, spans;

 private:
  __device__ size_t column(size_t span, int pack) const {
    return ((span * kPacksPerThread + pack) * width_ + (threadIdx.x & (width_ - 1))) * kSize;
  }

  __device__ int count_in(size_t span, int pack) const {
    return count_within<T>(column(span, pack), columns_);
  }

  size_t columns_;
  int width_;
  bool is_in_packs_;
};

template <class T>
__global__ void __launch_bounds__(kMaxThreads) softmax_kernel(const Rows rows, const T* x, T* y) {
  using Row = Share<T>;
  const Row row(rows);
  typename Row::Packs inputs;
  const auto load = [&](size_t span) { row.load(x, row.start, span, inputs); };
  const auto reload = [&](size_t span) {
    if (row.spans > 1) load(span);
  };

  const float greatest =
      row.reduce(Max{}, -INFINITY, load, [&](int i) { return Row::at(inputs, i); });
  const auto weight = [&](int i) { return expf(Row::at(inputs, i) - greatest); };
  const float factor = 1 / row.reduce(Sum{}, 0, reload, weight);
#pragma unroll 1
  for (size_t span = 0; span < row.spans; ++span) {
    reload(span);
    row.store(y, span, [&](int i) { return weight(i) * factor; });
  }
}

template <class T>
struct Norm {
  const T *x, *residual, *scale, *bias;
  T *y, *sum;
  float epsilon;
  bool is_centred;
};

template <class T>
__global__ void __launch_bounds__(kMaxThreads) norm_kernel(const Rows rows, const Norm<T> p) {
  using Row = Share<T>;
  const Row row(rows);
  typename Row::Packs x, residual, scale, bias;
  const auto load_inputs = [&](size_t span) {
    row.load(p.x, row.start, span, x);
    row.load(p.residual, row.start, span, residual);
  };
  const auto load_parameters = [&](size_t span) {
    row.load(p.scale, 0, span, scale);
    row.load(p.bias, 0, span, bias);
  };
  const auto reload = [&](size_t span) {
    if (row.spans > 1) load_inputs(span);
  };
  const auto input = [&](int i) { return Row::at(x, i) + Row::at(residual, i); };

  // All at once, since a small batch's time is the latency of its loads.
  load_inputs(0);
  load_parameters(0);
  const float columns = static_cast<float>(rows.columns);
  const float mean = p.is_centred ? row.reduce(Sum{}, 0, reload, input) / columns : 0;
  const auto square = [&](int i) { return (input(i) - mean) * (input(i) - mean); };
  const float factor = rsqrtf(row.reduce(Sum{}, 0, reload, square) / columns + p.epsilon);
#pragma unroll 1
  for (size_t span = 0; span < row.spans; ++span) {
    reload(span);
    if (span > 0) load_parameters(span);
    row.store(p.y, span, [&](int i) {
      return (input(i) - mean) * factor * Row::at(scale, i) + Row::at(bias, i);
    });
    if (p.sum) row.store(p.sum, span, input);
  }
}

template <class T, class... Parameters, class... Arguments>
void launch(Context& ctx, void (*kernel)(Rows, Parameters...), const DnnProblem& problem,
            Arguments... arguments) {
  const size_t packs = divide_up(problem.columns, kPackSize<T>);
  int width = 1;
  while (width < kTeam && size_t(width) < packs) width *= 2;
  while (width < kMaxThreads && size_t(width) * kPacksPerThread < packs) width *= 2;
  const int threads = width > kTeam ? width : 4 * kTeam;
  const Rows rows{problem.rows, problem.columns, width, is_in_packs<T>(problem, problem.columns)};
  ctx.launch(kernel, blocks(problem.rows, threads / width), dim3(threads), rows, arguments...);
}

void softmax(Context& ctx, uint64_t problem_address, uint64_t operands_address) {
  with_layer(problem_address, operands_address, [&](auto& problem, auto& operands, auto* type) {
    using T = std::remove_pointer_t<decltype(type)>;
    launch<T>(ctx, softmax_kernel<T>, problem, pointer<T>(operands.x), pointer<T>(operands.y));
  });
}

GPUBRIDGE_OP("gpubridge.softmax", softmax);

void norm(Context& ctx, uint64_t problem_address, uint64_t operands_address) {
  with_layer(problem_address, operands_address, [&](auto& problem, auto& operands, auto* type) {
    using T = std::remove_pointer_t<decltype(type)>;
    launch<T>(
        ctx, norm_kernel<T>, problem,
        Norm<T>{pointer<T>(operands.x), pointer<T>(operands.residual), pointer<T>(operands.weights),
                pointer<T>(operands.bias), pointer<T>(operands.y), pointer<T>(operands.sum),
                constant_of(problem), problem.kind == DnnKind::LayerNorm});
  });
}

GPUBRIDGE_OP("gpubridge.norm", norm);

}  // namespace
}  // namespace gpubridge::kernels
