// Turns 8-bit RGB into a network's input, with a fourth channel of zeros that aligns each pixel.
#include <vector>

#include "rows.h"

namespace infer {

using gpubridge::In;
using gpubridge::Out;

struct Levels {
  float scale[3], offset[3];
};

template <class T>
struct PixelRow {
  Levels levels;
  const uint8_t* pixels;
  T* out;
  size_t width;

  template <class Team>
  __device__ void operator()(Team team, size_t row) const {
    for (size_t i = row * width + team.rank(); i < (row + 1) * width; i += team.size()) {
      for (int c = 0; c < 3; ++c) {
        out[4 * i + c] = T(pixels[3 * i + c] * levels.scale[c] + levels.offset[c]);
      }
      out[4 * i + 3] = T(0.0f);
    }
  }
};

class NormalizePixels {
 public:
  explicit NormalizePixels(const gpubridge::Attributes& attributes) {
    const auto scale = attributes.get<std::vector<float>>("scale");
    const auto offset = attributes.get<std::vector<float>>("offset");
    require(scale.size() == 3 && offset.size() == 3, "give three scales and three offsets");
    std::copy(scale.begin(), scale.end(), levels_.scale);
    std::copy(offset.begin(), offset.end(), levels_.offset);
  }

  void operator()(gpubridge::Context& ctx, In<uint8_t, 3> pixels, Out<Floats> out) const {
    require(pixels.shape(2) == 3, "a pixel has three channels");
    require(out.size() == pixels.size() / 3 * 4, "out needs four channels a pixel");
    const size_t width = pixels.shape(1);
    out.visit([&](auto typed) {
      using T = ElementOf<decltype(typed)>;
      for_each_row(ctx, pixels.shape(0), width,
                   PixelRow<T>{levels_, pixels.data(), typed.data(), width});
    });
  }

 private:
  Levels levels_;
};
GPUBRIDGE_PLUGIN("normalize_pixels", NormalizePixels).args("pixels", "out").concurrent();

}  // namespace infer
