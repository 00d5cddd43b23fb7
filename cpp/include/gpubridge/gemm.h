#pragma once

#include "gpubridge/abi.h"

namespace gpubridge {

// C = activation(alpha * A * B + beta * C + bias), row-major, as Rust's `blas::Gemm`.
class Gemm {
 public:
  Gemm(size_t m, size_t n, size_t k)
      : gemm_{m, n, k, 1, {0, 0, 0}, {-1, -1, -1}, 1, 0, 0, 0, GPUBRIDGE_IDENTITY, 0} {}

  Gemm& transpose_a(bool on = true) { return set(gemm_.transpose_a, on); }
  Gemm& transpose_b(bool on = true) { return set(gemm_.transpose_b, on); }
  Gemm& alpha(double alpha) { return set(gemm_.alpha, alpha); }
  Gemm& beta(double beta) { return set(gemm_.beta, beta); }
  Gemm& activation(gpubridge_activation activation) { return set(gemm_.activation, activation); }
  Gemm& tf32(bool on = true) { return set(gemm_.tf32, on); }
  Gemm& batch(size_t count) { return set(gemm_.batch, count); }
  Gemm& leading(size_t a, size_t b, size_t c) {
    return set(gemm_.leading[0], a).set(gemm_.leading[1], b).set(gemm_.leading[2], c);
  }
  Gemm& batch_strides(size_t a, size_t b, size_t c) {
    return set(gemm_.stride[0], a).set(gemm_.stride[1], b).set(gemm_.stride[2], c);
  }

  const gpubridge_gemm& description() const { return gemm_; }

 private:
  template <class Field, class Value>
  Gemm& set(Field& field, Value value) {
    field = static_cast<Field>(value);
    return *this;
  }

  gpubridge_gemm gemm_;
};

}  // namespace gpubridge
