// Ops that call XLA directly.
#include <gpubridge/op.h>
#include <gpubridge/xla.h>

#include "../../../examples/xla/plugins/delay.h"
#include "xla/stream_executor/platform_manager.h"

namespace {

using namespace gpubridge;
namespace se = stream_executor;

void delay(Context& ctx, In<float> in, Out<float> out, uint64_t samples) {
  check(Delay(xla_stream(ctx), xla_address(in), xla_address(out), samples));
}
GPUBRIDGE_OP("xla.delay", delay);

// Fails unless XLA's own platform manager knows the stream's executor, under this name.
void identify(Context& ctx, std::string_view name) {
  se::Stream* stream = xla_stream(ctx);
  se::Platform* platform = check(se::PlatformManager::PlatformWithName(name));
  if (stream->parent() != check(platform->ExecutorForDevice(ctx.device())) ||
      stream->platform_specific_handle().stream != ctx.stream()) {
    throw std::runtime_error("it is not XLA's stream");
  }
}
GPUBRIDGE_OP("xla.identify", identify);

const se::EngineOptions kExact(/*require_determinism=*/true, /*allow_tf32=*/false,
                               /*require_command_buffer=*/false);

template <class Support>
Support& require(Support* support) {
  if (!support) throw Error(GPUBRIDGE_UNSUPPORTED, "XLA has no such plugin here");
  return *support;
}

// Row-major.
void gemm(Context& ctx, In<float> a, In<float> b, Out<float> c, size_t m, size_t n, size_t k) {
  se::Stream* stream = xla_stream(ctx);
  constexpr auto kPlain = se::blas::Transpose::kNoTranspose;
  auto product = xla_address(c);
  check(require(stream->parent()->AsBlas())
            .BlasGemm(stream, kPlain, kPlain, n, m, k, xla_address(b), n, xla_address(a), k,
                      &product, n, kExact, se::blas::CallContext::kNone));
}
GPUBRIDGE_OP("xla.gemm", gemm);

// One square image, with 3 x 3 filters and no padding, that keep the number of channels.
void convolve(Context& ctx, In<float> x, In<float> weights, Out<float> y, size_t channels,
              size_t side) {
  se::Stream* stream = xla_stream(ctx);
  const auto image = [channels](size_t side) {
    se::dnn::BatchDescriptor image;
    image.set_count(1).set_feature_map_count(channels).set_height(side).set_width(side);
    return image.set_layout(se::dnn::DataLayout::kBatchDepthYX);
  };
  se::dnn::FilterDescriptor filter;
  filter.set_output_feature_map_count(channels).set_input_feature_map_count(channels);
  filter.set_input_filter_height(3).set_input_filter_width(3);
  filter.set_layout(se::dnn::FilterLayout::kOutputInputYX);

  // Never destroyed, since queued work may need them.
  auto* runners = new std::vector<std::unique_ptr<const se::dnn::ConvRunner>>;
  check(require(stream->parent()->AsDnn())
            .GetConvolveRunners(se::dnn::FORWARD, se::dnn::kFloat, se::dnn::kFloat, stream,
                                image(side), xla_address(x), filter, xla_address(weights),
                                image(side - 2), xla_address(y), se::dnn::ConvolutionDescriptor(),
                                /*use_fallback=*/false, nullptr, kExact, runners));
  const se::dnn::ConvRunner& runner = *runners->at(0);
  check(runner(stream, nullptr, xla_address(ctx.scratch(runner.GetWorkspaceSize())), xla_address(x),
               xla_address(weights), xla_address(y)));
}
GPUBRIDGE_OP("xla.convolve", convolve);

}  // namespace
