// Plugins with state.
#include <gpubridge/op.h>

#include <sstream>

#include "../probe.h"

namespace {

using namespace gpubridge;

class Linear {
 public:
  explicit Linear(const Attributes& attributes)
      : weight_(attributes.weight<float, 2>("weight")),
        bias_(attributes.weight<float, 1>("bias")),
        activation_(attributes.get("relu", false) ? GPUBRIDGE_RELU : GPUBRIDGE_IDENTITY) {}

  void operator()(Context& ctx, In<float, 2> x, Out<float> y) const {
    if (x.shape(1) != weight_.shape(0)) throw std::invalid_argument("x has the wrong width");
    const auto gemm = Gemm(x.shape(0), weight_.shape(1), x.shape(1)).activation(activation_);
    ctx.gemm_bias(gemm, x, weight_, bias_, y);
  }

 private:
  In<float, 2> weight_;
  In<float, 1> bias_;
  gpubridge_activation activation_;
};
GPUBRIDGE_PLUGIN("linear", Linear).args("x", "y").concurrent();

// Fails unless it was given what the caller describes.
class Settings {
 public:
  explicit Settings(const Attributes& attributes) {
    text_ << +attributes.get<uint8_t>("level") << ' ' << attributes.get("epsilon", 0.5f) << ' '
          << attributes.get("fused", false) << ' ' << attributes.get("mode", "plain");
    for (int stride : attributes.get("strides", std::vector<int>())) text_ << ' ' << stride;
    for (double scale : attributes.get("scales", std::vector<double>())) text_ << ' ' << scale;
    for (auto& name : attributes.get("names", std::vector<std::string>())) text_ << ' ' << name;
    if (!attributes.has("engine")) return;
    for (uint8_t byte : attributes.bytes("engine")) text_ << ' ' << +byte;
  }

  void operator()(Context&, const std::string& expected) {
    if (text_.str() != expected) throw std::runtime_error("it was given: " + text_.str());
  }

 private:
  std::ostringstream text_;
};
GPUBRIDGE_PLUGIN("settings", Settings);

// Gives out its weight first, and after that the input of the call before.
class Delay {
 public:
  Delay(Context& ctx, const Attributes& attributes)
      : witness_(attributes.get<size_t>("probe")),
        weight_(attributes.weight<int32_t>("first")),
        last_(ctx.persistent<int32_t>(weight_.size())) {
    ctx.copy(last_, weight_);
    if (attributes.get("fail", false)) throw std::runtime_error("the engine is corrupt");
  }

  void operator()(Context& ctx, std::optional<In<int32_t>> x, Out<int32_t> y) {
    ctx.copy(y, last_);
    ctx.copy(last_, x.value_or(weight_));
  }

 private:
  Witness witness_;
  In<int32_t> weight_;
  Out<int32_t> last_;
};
GPUBRIDGE_PLUGIN("delay", Delay).args("x", "y");

// Keeps every input so far, in memory that it replaces on each call.
class History {
 public:
  explicit History(Context& ctx) : all_(ctx.persistent<int32_t>(0)) {}

  void operator()(Context& ctx, In<int32_t> x, Returned<int32_t> all) {
    const auto grown = ctx.persistent<int32_t>(all_.size() + x.size());
    ctx.copy(grown.data(), all_.data(), all_.size());
    ctx.copy(grown.data() + all_.size(), x.data(), x.size());
    ctx.release(std::exchange(all_, grown).data());
    ctx.copy(all.allocate(all_.size()), all_);
  }

 private:
  Out<int32_t> all_;
};
GPUBRIDGE_PLUGIN("history", History);

struct Lingerer {
  void operator()(Context&, size_t probe) { Probe::at(probe).linger(); }
};
GPUBRIDGE_PLUGIN("linger", Lingerer);
GPUBRIDGE_PLUGIN("linger_together", Lingerer).concurrent();
GPUBRIDGE_PLUGIN("linger_blocking", Lingerer).blocking();

}  // namespace
