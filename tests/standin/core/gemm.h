// Matrix products. They are checked and logged, but not computed.
#pragma once

#include "core/machine.h"

namespace standin {

struct ElementBytes {
  uint64_t input;
  uint64_t output;
};

// Rejects layouts that are invalid or that do not fit together.
void check_shapes(const StandinGemm& gemm);

// `slowdown` scales the simulated duration.
void submit_gemm(const StandinGemm& gemm, ElementBytes element, double slowdown, Handle stream);

}  // namespace standin
