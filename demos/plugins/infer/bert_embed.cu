// BERT's first layer: adds each token's word and position vectors, and normalises the sum.
#include "rows.h"

namespace infer {

using gpubridge::In;
using gpubridge::Out;

template <class T>
struct EmbedRow {
  const uint32_t* tokens;
  const T *words, *positions, *scale, *bias;
  T* out;
  size_t last_word, last_position, width;
  float epsilon;

  template <class Team>
  __device__ void operator()(Team team, size_t row) const {
    // The indices are on the device, where the op cannot refuse them, so they are clamped.
    const size_t id = tokens[2 * row], at = tokens[2 * row + 1];
    const T* word = words + (id < last_word ? id : last_word) * width;
    const T* position = positions + (at < last_position ? at : last_position) * width;
    const auto value = [&](size_t i) { return float(word[i]) + float(position[i]); };

    float sum = 0;
    for (size_t i = team.rank(); i < width; i += team.size()) sum += value(i);
    const float mean = team.sum(sum) / width;
    float squares = 0;
    for (size_t i = team.rank(); i < width; i += team.size()) {
      squares += (value(i) - mean) * (value(i) - mean);
    }
    const float factor = 1 / sqrtf(team.sum(squares) / width + epsilon);
    for (size_t i = team.rank(); i < width; i += team.size()) {
      out[row * width + i] = T((value(i) - mean) * factor * float(scale[i]) + float(bias[i]));
    }
  }
};

class BertEmbed {
 public:
  explicit BertEmbed(const gpubridge::Attributes& attributes)
      : words_(attributes.weight<Floats, 2>("words")),
        positions_(attributes.weight<Floats, 2>("positions")),
        scale_(attributes.weight<Floats, 1>("scale")),
        bias_(attributes.weight<Floats, 1>("bias")),
        epsilon_(attributes.get<float>("epsilon")) {
    const int64_t width = words_.shape(1);
    require(!words_.empty() && !positions_.empty(), "a table is empty");
    require(positions_.shape(1) == width && scale_.shape(0) == width && bias_.shape(0) == width,
            "the weights differ in width");
  }

  // `tokens` has a word and a position for each row of `out`.
  void operator()(gpubridge::Context& ctx, In<uint32_t> tokens, Out<Floats> out) const {
    const size_t rows = tokens.size() / 2, width = scale_.size();
    require(out.size() % width == 0 && out.size() / width == rows, "out needs a row a token");
    out.visit([&](auto typed) {
      using T = ElementOf<decltype(typed)>;
      for_each_row(
          ctx, rows, width,
          EmbedRow<T>{tokens.data(), words_.as<T>().data(), positions_.as<T>().data(),
                      scale_.as<T>().data(), bias_.as<T>().data(), typed.data(),
                      words_.size() / width - 1, positions_.size() / width - 1, width, epsilon_});
    });
  }

 private:
  In<Floats, 2> words_, positions_;
  In<Floats, 1> scale_, bias_;
  float epsilon_;
};
GPUBRIDGE_PLUGIN("bert_embed", BertEmbed).args("tokens", "out").concurrent();

}  // namespace infer
