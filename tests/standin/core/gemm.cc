#include "core/gemm.h"

#include <algorithm>

#include "core/memory.h"
#include "core/stream.h"

namespace standin {
namespace {

constexpr double kMultipliesPerMicrosecond = 1e8;

uint64_t rows(const StandinMatrix& m) { return m.transposed ? m.columns : m.rows; }
uint64_t columns(const StandinMatrix& m) { return m.transposed ? m.rows : m.columns; }
uint64_t line_length(const StandinMatrix& m) { return m.row_major ? m.columns : m.rows; }
uint64_t line_count(const StandinMatrix& m) { return m.row_major ? m.rows : m.columns; }

// From the first element to the last. Saturates.
uint64_t extent_bytes(const StandinMatrix& m, uint64_t element_bytes) {
  if (m.rows == 0 || m.columns == 0) return 0;
  using Wide = unsigned __int128;
  const Wide elements = Wide{line_count(m) - 1} * m.leading_dimension + line_length(m) +
                        static_cast<Wide>(m.batch_count - 1) * m.batch_stride;
  return static_cast<uint64_t>(std::min<Wide>(elements * element_bytes, UINT64_MAX));
}

}  // namespace

void check_shapes(const StandinGemm& gemm) {
  for (const StandinMatrix* m : {&gemm.a, &gemm.b, &gemm.c, &gemm.d}) {
    require(m->rows <= INT32_MAX && m->columns <= INT32_MAX && m->leading_dimension <= INT32_MAX,
            Error::kNotSupported, "a dimension does not fit in 32 bits");
    require(m->leading_dimension >= std::max<int64_t>(1, line_length(*m)),
            "a leading dimension is too small");
    require(m->batch_count >= 1 && m->batch_count == gemm.d.batch_count,
            "the batch counts differ, or are not positive");
    require(m->batch_stride >= 0, Error::kNotSupported, "a batch stride is negative");
  }
  require(rows(gemm.a) == gemm.d.rows && columns(gemm.b) == gemm.d.columns &&
              columns(gemm.a) == rows(gemm.b),
          "the shapes of A, B and D do not fit together");
  require(gemm.c.rows == gemm.d.rows && gemm.c.columns == gemm.d.columns &&
              gemm.c.row_major == gemm.d.row_major,
          "C and D differ in shape or order");
}

void submit_gemm(const StandinGemm& gemm, ElementBytes element, double slowdown, Handle handle) {
  const StreamPtr stream = current_stream_at(handle);
  Work work;
  const auto use = [&](uint64_t address, uint64_t bytes, uint64_t alignment, const char* what) {
    if (bytes == 0) return;
    require(address != 0, "an operand is null");
    require(address % alignment == 0, "an operand is not aligned to its element");
    use_from_device(work, *stream->context, address, bytes, what);
  };
  use(gemm.a.address, extent_bytes(gemm.a, element.input), element.input, "matrix A");
  use(gemm.b.address, extent_bytes(gemm.b, element.input), element.input, "matrix B");
  use(gemm.d.address, extent_bytes(gemm.d, element.output), element.output, "matrix D");
  if (gemm.beta != 0) {
    use(gemm.c.address, extent_bytes(gemm.c, element.output), element.output, "matrix C");
  }
  if (gemm.bias != 0) use(gemm.bias, gemm.d.rows * element.output, element.output, "the bias");
  use(gemm.workspace, gemm.workspace_bytes, 1, "the workspace");
  if (gemm.d.address != 0 &&
      (gemm.d.address == gemm.a.address || gemm.d.address == gemm.b.address)) {
    violation("the output is also an input");
  }
  if (gemm.d.batch_count > 1 && gemm.d.batch_stride == 0) violation("the batch's outputs coincide");

  const auto record = std::make_shared<Record>();
  record->work.kind = StandinKind::kGemm;
  record->work.gemm = gemm;
  work.record = record;
  const double multiplies =
      1.0 * gemm.d.rows * gemm.d.columns * columns(gemm.a) * gemm.d.batch_count;
  work.microseconds = slowdown * (5 + multiplies / kMultipliesPerMicrosecond);
  submit(stream, std::move(work));
}

}  // namespace standin
