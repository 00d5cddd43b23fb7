// Where a window's taps fall in a batch of images.
#pragma once

#include "common.h"

namespace gpubridge::kernels {

// One axis of the images. Rust keeps a window's measures small enough for an int.
struct Axis {
  Axis(const DnnProblem& problem, int axis)
      : input(problem.images.input[axis]),
        output(problem.images.output[axis]),
        size(static_cast<int>(problem.window.size[axis])),
        stride(static_cast<int>(problem.window.stride[axis])),
        padding(static_cast<int>(problem.window.padding[axis])),
        dilation(static_cast<int>(problem.window.dilation[axis])) {}

  size_t input, output;
  int size, stride, padding, dilation;
};

// An output pixel's window. Before an image's first row or column, positions wrap round, so that
// one comparison finds the padding on both sides.
struct Origin {
  size_t image, row, column;
};

struct Window {
  explicit Window(const DnnProblem& problem) : down(problem, 0), across(problem, 1) {}

  __host__ __device__ int taps() const { return down.size * across.size; }
  __host__ __device__ size_t input_pixels() const { return down.input * across.input; }
  __host__ __device__ size_t output_pixels() const { return down.output * across.output; }

  // `pixel` counts through the whole batch.
  __device__ Origin origin(size_t pixel) const {
    const size_t column = take_digit(pixel, across.output), row = take_digit(pixel, down.output);
    return {pixel, row * down.stride - down.padding, column * across.stride - across.padding};
  }

  // Whether a tap is within the image, and if so at which of its pixels.
  __device__ bool find(const Origin& origin, int tap_row, int tap_column, size_t& pixel) const {
    const size_t row = origin.row + tap_row * down.dilation;
    const size_t column = origin.column + tap_column * across.dilation;
    pixel = row * across.input + column;
    return row < down.input && column < across.input;
  }

  Axis down, across;
};

}  // namespace gpubridge::kernels
