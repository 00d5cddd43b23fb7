// Convolution as a matrix product, whose left-hand rows are gathered from each output pixel's
// window.
//
// The weights are in the images' layout, so a row runs through (tap row, tap column, channel) for
// NHWC and through (channel, tap row, tap column) for NCHW. Its length is the product's depth.
#include "../activation.h"
#include "tile.h"
#include "window.h"

namespace gpubridge::kernels {
namespace {

constexpr int kThreads = 4 * kTeam;
// A block's pixels and output channels. Each team has a quarter of that square.
constexpr int kSide = 64;
constexpr int kPacksPerStep = 4;
constexpr int kStages = 4;

template <class T>
constexpr int kStep = kPacksPerStep * kPackSize<T>;

// y = activation(sum + bias + residual)
template <class T>
struct Epilogue {
  Epilogue(const DnnProblem& problem, const DnnOperands& operands)
      : bias(pointer<T>(operands.bias)),
        residual(pointer<T>(operands.residual)),
        y(pointer<T>(operands.y)),
        channels(problem.window.out_channels),
        channel_stride(problem.window.is_channels_last ? 1 : Window(problem).output_pixels()),
        size(problem.images.batch * Window(problem).output_pixels() * channels),
        activation(problem.activation) {}

  // `pixel` counts through the whole batch.
  __device__ size_t index_of(size_t pixel, size_t channel) const {
    if (channel_stride == 1) return pixel * channels + channel;
    const size_t within = take_digit(pixel, channel_stride);
    return (pixel * channels + channel) * channel_stride + within;
  }

  // For `N` channels that are side by side.
  template <int N>
  __device__ void store(size_t index, size_t channel, const float* sums) const {
    using Values = Pack<T, N>;
    const Values offsets = bias ? Values::load(bias + channel) : Values{};
    const Values skipped = residual ? Values::load(residual + index) : Values{};
    Values values{};
#pragma unroll
    for (int i = 0; i < N; ++i)
      values.put(i, activate(sums[i] + offsets[i] + skipped[i], activation));
    values.store(y + index);
  }

  const T *bias, *residual;
  T* y;
  size_t channels, channel_stride, size;
  uint8_t activation;
};

// A place in a row of the left-hand matrix. It moves by addition, since division is slow.
struct Place {
  size_t channel;
  int row, column;
};

template <class T>
struct Convolution {
  Convolution(const DnnProblem& problem, const DnnOperands& operands)
      : x(pointer<T>(operands.x)),
        weights(pointer<T>(operands.weights)),
        epilogue(problem, operands),
        window(problem),
        pixels(problem.images.batch * window.output_pixels()),
        inputs(problem.window.in_channels / problem.window.groups),
        outputs(problem.window.out_channels / problem.window.groups),
        depth(inputs * window.taps()),
        image_stride(problem.window.in_channels * window.input_pixels()),
        pixel_stride(problem.window.is_channels_last ? problem.window.in_channels : 1),
        channel_stride(problem.window.is_channels_last ? 1 : window.input_pixels()),
        is_channels_last(problem.window.is_channels_last),
        has_packed_x(is_channels_last && is_in_packs<T>(problem, inputs)),
        has_packed_weights(is_in_packs<T>(problem, depth)),
        has_packed_y(is_channels_last && is_in_packs<T>(problem, outputs)) {}

  __device__ Place place_of(size_t index) const {
    const size_t channel = is_channels_last ? take_digit(index, inputs) : 0;
    const int column = static_cast<int>(take_digit(index, window.across.size));
    if (is_channels_last) return {channel, static_cast<int>(index), column};
    const int row = static_cast<int>(take_digit(index, window.down.size));
    return {index, row, column};
  }

  __device__ void advance(Place& place, const Place& by) const {
    place = {place.channel + by.channel, place.row + by.row, place.column + by.column};
    if (is_channels_last && place.channel >= inputs) place.channel -= inputs, ++place.column;
    if (place.column >= window.across.size) place.column -= window.across.size, ++place.row;
    if (!is_channels_last && place.row >= window.down.size) {
      place.row -= window.down.size, ++place.channel;
    }
  }

  // The first channel of a group, in a window's image.
  __device__ size_t start_of(const Origin& origin, size_t group) const {
    return origin.image * image_stride + group * inputs * channel_stride;
  }

  // Null in the padding, and beyond the end of the row.
  __device__ const T* find(size_t start, const Origin& origin, const Place& place) const {
    size_t pixel;
    const bool is_inside = window.find(origin, place.row, place.column, pixel) &&
                           place.row < window.down.size && place.channel < inputs;
    return is_inside ? x + start + pixel * pixel_stride + place.channel * channel_stride : nullptr;
  }

  const T *x, *weights;
  Epilogue<T> epilogue;
  Window window;
  size_t pixels, inputs, outputs, depth;  // channels are counted within a group
  size_t image_stride, pixel_stride, channel_stride;
  bool is_channels_last, has_packed_x, has_packed_weights, has_packed_y;
};

// Copies a thread's packs of both matrices to shared memory, one step after another.
template <class T>
class Feeder {
 public:
  static constexpr int kPitch = pitch_of<T>(kStep<T>);
  // The pixels' rows, then the weights'.
  static constexpr int kStageSize = 2 * kSide * kPitch;

  __device__ Feeder(const Convolution<T>& p, size_t group, size_t first_pixel, size_t first_output,
                    size_t first_step)
      : p_(p),
        weights_{p.weights + (group * p.outputs + first_output) * p.depth, p.outputs - first_output,
                 p.depth, p.depth, p.has_packed_weights},
        // Neighbouring threads read neighbouring addresses.
        row_(p.is_channels_last ? threadIdx.x / kPacksPerStep : threadIdx.x % kRowsAtOnce),
        column_((p.is_channels_last ? threadIdx.x % kPacksPerStep : threadIdx.x / kRowsAtOnce) *
                kPackSize<T>),
        index_(first_step * kStep<T> + column_),
        place_(p.place_of(index_)),
        one_(p.place_of(1)),
        step_(p.place_of(kStep<T>)) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      // Rows beyond the last pixel repeat it, and their sums are dropped.
      origins_[i] = p.window.origin(least(first_pixel + row_ + i * kRowsAtOnce, p.pixels - 1));
      starts_[i] = p.start_of(origins_[i], group);
    }
  }

  __device__ __forceinline__ void start_step(T* stage) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int row = row_ + i * kRowsAtOnce;
      T* const to = stage + row * kPitch + column_;
      weights_.start_copy(to + kSide * kPitch, row, index_);
      if (p_.has_packed_x) {
        const T* from = p_.find(starts_[i], origins_[i], place_);
        start_copy(to, from ? from : p_.x, from != nullptr);
      } else {
        gather(starts_[i], origins_[i]).store(to);
      }
    }
    index_ += kStep<T>;
    p_.advance(place_, step_);
  }

 private:
  static constexpr int kRowsAtOnce = kThreads / kPacksPerStep;
  static constexpr int kRows = kSide / kRowsAtOnce;

  __device__ __forceinline__ Pack<T> gather(size_t start, const Origin& origin) const {
    Pack<T> pack{};
    Place place = place_;
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) {
      if (const T* from = p_.find(start, origin, place)) pack.put(i, *from);
      p_.advance(place, one_);
    }
    return pack;
  }

  const Convolution<T>& p_;
  const Matrix<T> weights_;
  const int row_, column_;
  size_t index_;
  Place place_;
  const Place one_, step_;
  Origin origins_[kRows];
  size_t starts_[kRows];
};

// With `partials`, each `blockIdx.y` takes `steps` of the depth and leaves its sums there.
template <class T>
__global__ void __launch_bounds__(kThreads)
    product_kernel(const Convolution<T> p, size_t steps, float* partials) {
  constexpr int kPitch = Feeder<T>::kPitch, kStageSize = Feeder<T>::kStageSize;
  size_t group = blockIdx.x;
  const size_t first_output = take_digit(group, divide_up(p.outputs, kSide)) * kSide;
  const size_t first_pixel = take_digit(group, divide_up(p.pixels, kSide)) * kSide;
  const int team = threadIdx.x / kTeam;
  const int team_pixel = team / 2 * 2 * kTile, team_output = team % 2 * 2 * kTile;
  T* const stages = dynamic_shared<T>();

  Feeder<T> feeder(p, group, first_pixel, first_output, blockIdx.y * steps);
  Tile tiles[2][2] = {};
  // Copies run `kStages - 1` steps ahead of products, into the stage that the last turn used.
  for (size_t turn = 0; turn < steps + kStages - 1; ++turn) {
    await_batches<kStages - 2>();
    if (turn < steps) feeder.start_step(stages + turn % kStages * kStageSize);
    end_batch();
    if (turn < kStages - 1) continue;
    const T* const pixels = stages + (turn + 1) % kStages * kStageSize + team_pixel * kPitch;
    const T* const weights = pixels + (kSide + team_output - team_pixel) * kPitch;
#pragma unroll
    for (int k = 0; k < kStep<T>; k += kTile) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const Factor<T> left(pixels + i * kTile * kPitch + k, kPitch);
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          left.template add_product<Right::kTransposed>(weights + j * kTile * kPitch + k, kPitch,
                                                        tiles[i][j]);
        }
      }
    }
  }
  await_batches<0>();

  // Through shared memory, so that the output is written in its own order.
  constexpr int kSumsPitch = kSide + 1;
  static_assert(kSide * kSumsPitch * sizeof(float) <= kStages * kStageSize * sizeof(T));
  float* const sums = dynamic_shared<float>();
#pragma unroll
  for (int n = 0; n < 4 * Tile::kSums; ++n) {
    const int i = n / Tile::kSums / 2, j = n / Tile::kSums % 2, sum = n % Tile::kSums;
    sums[(team_pixel + i * kTile + Tile::row(sum)) * kSumsPitch + team_output + j * kTile +
         Tile::column(sum)] = tiles[i][j].sums[sum];
  }
  __syncthreads();

  const bool in_packs = p.has_packed_y && !partials;
  const int size = in_packs ? kPackSize<T> : 1;
  for (int n = threadIdx.x * size; n < kSide * kSide; n += kThreads * size) {
    const int pixel = p.is_channels_last ? n / kSide : n % kSide;
    const int output = p.is_channels_last ? n % kSide : n / kSide;
    if (first_pixel + pixel >= p.pixels || first_output + output >= p.outputs) continue;
    const size_t channel = group * p.outputs + first_output + output;
    const size_t index = p.epilogue.index_of(first_pixel + pixel, channel);
    const float* const from = sums + pixel * kSumsPitch + output;
    if (partials) {
      partials[blockIdx.y * p.epilogue.size + index] = *from;
    } else if (in_packs) {
      p.epilogue.template store<kPackSize<T>>(index, channel, from);
    } else {
      p.epilogue.template store<1>(index, channel, from);
    }
  }
}

// Finishes `N` outputs from `splits` partial sums, or with none, from what is in the output.
template <class T, int N>
__global__ void epilogue_kernel(const Epilogue<T> epilogue, const float* partials, int splits) {
  const size_t index = (size_t{blockIdx.x} * kThreads + threadIdx.x) * N;
  if (index >= epilogue.size) return;
  const auto plain = splits == 0 ? Pack<T, N>::load(epilogue.y + index) : Pack<T, N>{};
  float sums[N];
#pragma unroll
  for (int i = 0; i < N; ++i) sums[i] = plain[i];
#pragma unroll 4
  for (int split = 0; split < splits; ++split) {
    const auto part = Pack<float, N>::load(partials + split * epilogue.size + index);
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] += part[i];
  }
  epilogue.template store<N>(index, index / epilogue.channel_stride % epilogue.channels, sums);
}

// A thread for each output, where groups are too narrow to fill a tile.
template <class T>
__global__ void direct_kernel(const Convolution<T> p) {
  const size_t index = size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index >= p.epilogue.size) return;
  size_t rest = index;
  const size_t within = take_digit(rest, p.epilogue.channel_stride);
  const size_t channel = take_digit(rest, p.epilogue.channels);
  const Origin origin = p.window.origin(rest * p.epilogue.channel_stride + within);
  const size_t start = p.start_of(origin, channel / p.outputs);
  const Place one = p.place_of(1);
  Place place{};
  float sum = 0;
#pragma unroll 4
  for (size_t k = 0; k < p.depth; ++k) {
    const T* from = p.find(start, origin, place);
    sum += (from ? static_cast<float>(*from) : 0) *
           static_cast<float>(p.weights[channel * p.depth + k]);
    p.advance(place, one);
  }
  p.epilogue.template store<1>(index, channel, &sum);
}

template <class T>
void finish(Context& ctx, const Convolution<T>& p, const float* partials, size_t splits) {
  const int size = p.has_packed_y ? kPackSize<T> : 1;
  ctx.launch(p.has_packed_y ? epilogue_kernel<T, kPackSize<T>> : epilogue_kernel<T, 1>,
             blocks(p.epilogue.size / size, kThreads), dim3(kThreads), p.epilogue, partials,
             static_cast<int>(splits));
}

// A few deep tiles would leave most of a GPU idle, so they are split. The parts are added up in a
// fixed order, which keeps results repeatable.
size_t count_splits(size_t tiles, size_t steps) {
  constexpr size_t kBlocksWanted = 192, kMaxSplits = 16;
  // Below these, the second launch costs more than it saves.
  constexpr size_t kMinSteps = 24, kMinStepsEach = 6;
  if (steps < kMinSteps || 2 * tiles > kBlocksWanted) return 1;
  return least(least(kBlocksWanted / tiles, steps / kMinStepsEach), kMaxSplits);
}

void convolution(Context& ctx, uint64_t problem_address, uint64_t operands_address) {
  with_layer(problem_address, operands_address, [&](auto& problem, auto& operands, auto* type) {
    using T = std::remove_pointer_t<decltype(type)>;
    const Convolution<T> p(problem, operands);
    if (p.outputs <= 2) {
      return ctx.launch(direct_kernel<T>, blocks(p.epilogue.size, kThreads), dim3(kThreads), p);
    }
    dim3 grid =
        blocks(divide_up(p.pixels, kSide) * divide_up(p.outputs, kSide) * problem.window.groups, 1);
    const size_t steps = divide_up(p.depth, kStep<T>), splits = count_splits(grid.x, steps);
    grid.y = static_cast<unsigned>(splits);
    float* partials = splits > 1 ? ctx.scratch<float>(splits * p.epilogue.size).data() : nullptr;
    ctx.launch(product_kernel<T>, grid, dim3(kThreads),
               SharedBytes{kStages * Feeder<T>::kStageSize * sizeof(T)}, p,
               divide_up(steps, splits), partials);
    if (partials) finish(ctx, p, partials, splits);
  });
}

GPUBRIDGE_OP("gpubridge.convolution", convolution);

// What a library could not fuse into its convolution.
void convolution_epilogue(Context& ctx, uint64_t problem_address, uint64_t operands_address) {
  with_layer(problem_address, operands_address, [&](auto& problem, auto& operands, auto* type) {
    finish(ctx, Convolution<std::remove_pointer_t<decltype(type)>>(problem, operands), nullptr, 0);
  });
}

GPUBRIDGE_OP("gpubridge.convolution_epilogue", convolution_epilogue);

template <class T>
__global__ void channels_last_kernel(const T* from, T* to, size_t size, size_t channels,
                                     size_t taps) {
  const size_t index = size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index >= size) return;
  size_t output = index;
  const size_t channel = take_digit(output, channels), tap = take_digit(output, taps);
  to[index] = from[(output * channels + channel) * taps + tap];
}

// Turns weights from OIHW to OHWI.
void channels_last(Context& ctx, In<Floats> from, Out<Floats> to, size_t channels, size_t taps) {
  to.visit([&](auto typed) {
    using T = typename decltype(typed)::Element;
    ctx.launch(channels_last_kernel<T>, blocks(to.size(), kThreads), dim3(kThreads),
               static_cast<const T*>(from.data()), typed.data(), to.size(), channels, taps);
  });
}

GPUBRIDGE_OP("gpubridge.channels_last", channels_last);

}  // namespace
}  // namespace gpubridge::kernels
