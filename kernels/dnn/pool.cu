// Pooling. Neighbouring threads take neighbouring outputs, in packs of channels where they can.
#include "window.h"

namespace gpubridge::kernels {
namespace {

constexpr int kThreads = 128;
// Loads that a thread has in flight.
constexpr int kTapsAtOnce = 4;

// A batch in NCHW is taken as more images, of one channel each.
template <class T>
struct Pool {
  const T* x;
  T* y;
  Window window;
  size_t channels, outputs;
  int sharers;  // the lanes that split a window between them
  bool is_max;
};

template <class T, int N>
__global__ void pool_kernel(const Pool<T> p) {
  const size_t output = (size_t{blockIdx.x} * kThreads + threadIdx.x) / p.sharers * N;
  const int sharer = threadIdx.x % p.sharers, taps = output < p.outputs ? p.window.taps() : 0;
  const Origin origin = p.window.origin(output / p.channels);
  const size_t first = origin.image * p.window.input_pixels() * p.channels + output % p.channels;
  const auto combine = [&](float a, float b) { return p.is_max ? Max{}(a, b) : a + b; };

  float totals[N];
  Pack<T, N> padding{};
#pragma unroll
  for (int i = 0; i < N; ++i) padding.put(i, totals[i] = p.is_max ? -INFINITY : 0);
  for (int next = sharer; next < taps; next += kTapsAtOnce * p.sharers) {
    Pack<T, N> inputs[kTapsAtOnce];
#pragma unroll
    for (int j = 0; j < kTapsAtOnce; ++j) {
      const int tap = next + j * p.sharers, width = p.window.across.size;
      size_t pixel;
      const bool is_inside = tap < taps && p.window.find(origin, tap / width, tap % width, pixel);
      inputs[j] = is_inside ? Pack<T, N>::load(p.x + first + pixel * p.channels) : padding;
    }
#pragma unroll
    for (int i = 0; i < kTapsAtOnce * N; ++i) {
      totals[i % N] = combine(totals[i % N], inputs[i / N][i % N]);
    }
  }

  Pack<T, N> result{};
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float total = across_lanes(totals[i], p.sharers, combine);
    result.put(i, p.is_max ? total : total / p.window.taps());
  }
  if (output < p.outputs && sharer == 0) result.store(p.y + output);
}

void pool(Context& ctx, uint64_t problem_address, uint64_t operands_address) {
  with_layer(problem_address, operands_address, [&](auto& problem, auto& operands, auto* type) {
    using T = std::remove_pointer_t<decltype(type)>;
    const Window window(problem);
    const size_t channels = problem.window.is_channels_last ? problem.window.in_channels : 1;
    const size_t outputs =
        problem.images.batch * window.output_pixels() * problem.window.in_channels;
    int sharers = 1;
    while (sharers < kTeam && sharers * 4 * kTapsAtOnce <= window.taps()) sharers *= 2;
    const bool in_packs = is_in_packs<T>(problem, channels);
    ctx.launch(in_packs ? pool_kernel<T, kPackSize<T>> : pool_kernel<T, 1>,
               blocks(outputs / (in_packs ? kPackSize<T> : 1), kThreads / sharers), dim3(kThreads),
               Pool<T>{pointer<T>(operands.x), pointer<T>(operands.y), window, channels, outputs,
                       sharers, problem.kind == DnnKind::MaxPool});
  });
}

GPUBRIDGE_OP("gpubridge.pool", pool);

}  // namespace
}  // namespace gpubridge::kernels
