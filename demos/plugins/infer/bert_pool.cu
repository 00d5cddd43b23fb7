// sentence-transformers' Pooling and Normalize modules, over packed sequences.
#include <string>
#include <vector>

#include "rows.h"

namespace infer {

using gpubridge::In;
using gpubridge::Out;

enum class Mode { kFirst, kMax, kMean, kMeanSqrt, kWeightedMean, kLast };

struct Pooling {
  static constexpr size_t kMaxModes = 8;
  Mode modes[kMaxModes];
  size_t count;
  // Tokens at the start of each sequence that are left out: a prompt's.
  size_t skipped;
  bool normalize;
};

template <class T>
struct PoolRow {
  Pooling pooling;
  const T* states;
  const int32_t* offsets;
  float* out;
  size_t rows, width;

  // Pools the tokens from `first` to `length` of the column that starts at `column`.
  __device__ float reduce(Mode mode, const T* column, size_t first, size_t length) const {
    const auto token = [&](size_t at) { return float(column[at * width]); };
    if (mode == Mode::kFirst) return token(first);
    if (mode == Mode::kLast) return token(length - 1);
    const float count = length - first;
    float result = 0;
    if (mode == Mode::kMax) {
      result = token(first);
      for (size_t at = first; at < length; ++at) result = fmaxf(result, token(at));
      return result;
    }
    if (mode == Mode::kWeightedMean) {
      for (size_t at = first; at < length; ++at) result += token(at) * float(at + 1);
      return result / (count * float(first + 1 + length) / 2);
    }
    // Eight loads at once hide each other's latency.
    size_t at = first;
    for (; at + 8 <= length; at += 8) {
      result += ((token(at) + token(at + 1)) + (token(at + 2) + token(at + 3))) +
                ((token(at + 4) + token(at + 5)) + (token(at + 6) + token(at + 7)));
    }
    for (; at < length; ++at) result += token(at);
    return result / (mode == Mode::kMean ? count : sqrtf(count));
  }

  template <class Team>
  __device__ void operator()(Team team, size_t sequence) const {
    const size_t begin = offsets[sequence], end = offsets[sequence + 1];
    if (begin >= end || end > rows) return;
    const size_t length = end - begin;
    const size_t first = pooling.skipped < length ? pooling.skipped : length - 1;
    float* pooled = out + sequence * pooling.count * width;

    float squares = 0;
    for (size_t m = 0; m < pooling.count; ++m) {
      for (size_t i = team.rank(); i < width; i += team.size()) {
        const float value = reduce(pooling.modes[m], states + begin * width + i, first, length);
        pooled[m * width + i] = value;
        squares += value * value;
      }
    }
    if (!pooling.normalize) return;
    const float factor = 1 / fmaxf(sqrtf(team.sum(squares)), 1e-12f);
    for (size_t m = 0; m < pooling.count; ++m) {
      for (size_t i = team.rank(); i < width; i += team.size()) pooled[m * width + i] *= factor;
    }
  }
};

Mode mode_named(const std::string& name) {
  if (name == "cls") return Mode::kFirst;
  if (name == "max") return Mode::kMax;
  if (name == "mean") return Mode::kMean;
  if (name == "mean_sqrt_len_tokens") return Mode::kMeanSqrt;
  if (name == "weightedmean") return Mode::kWeightedMean;
  if (name == "lasttoken") return Mode::kLast;
  throw std::invalid_argument("there is no pooling mode named " + name);
}

class BertPool {
 public:
  explicit BertPool(const gpubridge::Attributes& attributes) {
    const auto names = attributes.get<std::vector<std::string>>("modes");
    require(!names.empty() && names.size() <= Pooling::kMaxModes, "give 1 to 8 pooling modes");
    for (const auto& name : names) pooling_.modes[pooling_.count++] = mode_named(name);
    pooling_.skipped = attributes.get<size_t>("skipped");
    pooling_.normalize = attributes.get<bool>("normalize");
  }

  // An empty sequence's row of `out` is left alone.
  void operator()(gpubridge::Context& ctx, In<Floats, 2> states, In<int32_t> offsets,
                  Out<float> out) const {
    require(!offsets.empty() && !states.empty(), "there are no offsets, or no states");
    const size_t sequences = offsets.size() - 1, rows = states.shape(0), width = states.shape(1);
    require(out.size() % (pooling_.count * width) == 0 &&
                out.size() / (pooling_.count * width) == sequences,
            "out needs a row a sequence");
    states.visit([&](auto typed) {
      using T = ElementOf<decltype(typed)>;
      for_each_row(ctx, sequences, width,
                   PoolRow<T>{pooling_, typed.data(), offsets.data(), out.data(), rows, width});
    });
  }

 private:
  Pooling pooling_{};
};
GPUBRIDGE_PLUGIN("bert_pool", BertPool).args("states", "offsets", "out").concurrent();

}  // namespace infer
