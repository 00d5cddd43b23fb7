// libcublasLt.so.13: descriptors, heuristics and matmul for f16, bf16, f32 and f64.
#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/config.h"
#include "core/context.h"
#include "core/gemm.h"
#include "core/memory.h"
#include "cuda/blas_status.h"

using namespace standin;
using namespace standin::cuda;

namespace {

struct Operation {
  int32_t compute_type;
  int32_t scale_type;
  int32_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  int32_t transpose_c = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uint64_t bias = 0;
  int64_t bias_stride = 0;
  int32_t bias_type = -1;
};

struct Layout {
  int32_t type;
  uint64_t rows;
  uint64_t columns;
  int64_t leading_dimension;
  int32_t order = CUBLASLT_ORDER_COL;
  int32_t batch_count = 1;
  int64_t batch_stride = 0;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignments[4] = {256, 256, 256, 256};  // Of A, B, C and D.
};

struct Algorithm {
  uint64_t workspace_bytes;
  double slowdown;
};

// In the heuristic's order. The first is not the fastest, so tuning has something to find.
constexpr Algorithm kAlgorithms[] = {{0, 3}, {1 << 20, 2}, {4 << 20, 1}, {0, 4}};

// What a cublasLtMatmulAlgo_t holds.
struct Choice {
  static constexpr uint64_t kMagic = 0x57a4d'a160;
  uint64_t magic;
  uint32_t algorithm;
  uint32_t alignments[4];
};

struct Library {
  Registry<int> handles{"cuBLASLt handle"};  // Each holds its device's ordinal.
  Registry<Operation> operations{"matmul descriptor"};
  Registry<Layout> layouts{"matrix layout"};
  Registry<Preference> preferences{"matmul preference"};
};

Library& library() {
  static auto* const instance = new Library;
  return *instance;
}

template <class T>
T& object_at(const Registry<T>& registry, const void* handle) {
  return *registry.at(raw(handle), Error::kInvalidValue);
}

template <class T, class Pointer>
void create(Registry<T>& registry, Pointer* out, T object) {
  give(out, [&] { return registry.add(std::make_shared<T>(object)); });
}

template <class T>
void destroy(Registry<T>& registry, const void* handle) {
  if (handle != nullptr) registry.remove(raw(handle), Error::kInvalidValue);
}

struct AttributeValue {
  const void* data;
  size_t bytes;

  template <class T>
  void store(T& field) const {
    require(data != nullptr && bytes == sizeof field, "the attribute has another size");
    std::memcpy(&field, data, sizeof field);
  }
};

constexpr Rejection kUnknownAttribute{Error::kNotSupported, "the attribute is not modelled"};

void check_handle(cublasLtHandle_t handle) {
  const int device = *library().handles.at(raw(handle), Error::kNotInitialized);
  require(device == current_context().device->ordinal, Error::kInvalidHandle,
          "the handle was made on another device");
}

uint64_t element_bytes(int32_t type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

bool types_supported(const Operation& operation, int32_t input, int32_t output) {
  const auto all_are = [&](int32_t type) {
    return operation.scale_type == type && input == type && output == type;
  };
  switch (operation.compute_type) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return all_are(CUDA_R_16F);
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      return operation.scale_type == CUDA_R_32F && (output == input || output == CUDA_R_32F) &&
             (input == CUDA_R_16F || input == CUDA_R_16BF || input == CUDA_R_32F);
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return all_are(CUDA_R_32F);
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return all_are(CUDA_R_64F);
    default:
      return false;
  }
}

void check_epilogue(const Operation& operation, const StandinMatrix& d) {
  if (operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT) return;
  const uint32_t activation = operation.epilogue & ~CUBLASLT_EPILOGUE_BIAS;
  require(operation.epilogue == CUBLASLT_EPILOGUE_BIAS || activation == CUBLASLT_EPILOGUE_RELU ||
              activation == CUBLASLT_EPILOGUE_GELU,
          Error::kNotSupported, "the epilogue is invalid or not modelled");
  require(!d.row_major, Error::kNotSupported, "an epilogue needs a column-major D");
  require(operation.bias_type == -1 || operation.bias_type == d.data_type, Error::kNotSupported,
          "the bias must have D's type");
}

StandinMatrix matrix(cublasLtMatrixLayout_t handle, int32_t transpose) {
  const Layout& layout = object_at(library().layouts, handle);
  require(transpose >= CUBLAS_OP_N && transpose <= CUBLAS_OP_C, "there is no such transpose");
  require(layout.order == CUBLASLT_ORDER_COL || layout.order == CUBLASLT_ORDER_ROW,
          Error::kNotSupported, "tiled orders are not modelled");
  require(layout.rows != 0 && layout.columns != 0, "a matrix is empty");
  return {0,
          layout.rows,
          layout.columns,
          layout.leading_dimension,
          layout.batch_stride,
          layout.batch_count,
          layout.type,
          layout.order == CUBLASLT_ORDER_ROW,
          transpose != CUBLAS_OP_N};
}

// Checks all that can be checked without the operands.
StandinGemm describe(const Operation& operation, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                     cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
  require(operation.transpose_c == CUBLAS_OP_N, Error::kNotSupported, "C cannot be transposed");
  StandinGemm gemm{};
  gemm.a = matrix(a, operation.transpose_a);
  gemm.b = matrix(b, operation.transpose_b);
  gemm.c = matrix(c, CUBLAS_OP_N);
  gemm.d = matrix(d, CUBLAS_OP_N);
  gemm.compute_type = operation.compute_type;
  gemm.epilogue = operation.epilogue;
  check_shapes(gemm);
  require(gemm.a.data_type == gemm.b.data_type && gemm.c.data_type == gemm.d.data_type &&
              types_supported(operation, gemm.a.data_type, gemm.d.data_type),
          Error::kNotSupported, "this combination of types is not supported");
  check_epilogue(operation, gemm.d);
  return gemm;
}

// A scalar on the device is not known until the work runs, and is logged as NaN.
double scalar(const Operation& operation, const void* value) {
  require(value != nullptr, "a scalar is null");
  if (operation.pointer_mode != CUBLASLT_POINTER_MODE_HOST) return NAN;
  require(!is_device_address(raw(value)), "a host scalar is in device memory");
  if (operation.scale_type == CUDA_R_64F) return *static_cast<const double*>(value);
  if (operation.scale_type == CUDA_R_32F) return *static_cast<const float*>(value);
  return __half2float(*static_cast<const __half*>(value));
}

// Returns the algorithm's index, once its needs are known to be met.
int32_t check_choice(const cublasLtMatmulAlgo_t* algo, const StandinGemm& gemm) {
  if (algo == nullptr) return 0;
  Choice choice;
  std::memcpy(&choice, algo, sizeof choice);
  require(choice.magic == Choice::kMagic && choice.algorithm < std::size(kAlgorithms),
          "the algorithm did not come from the heuristic");
  require(gemm.workspace_bytes >= kAlgorithms[choice.algorithm].workspace_bytes,
          "the algorithm needs a larger workspace");
  const uint32_t* alignment = choice.alignments;
  for (const StandinMatrix* m : {&gemm.a, &gemm.b, &gemm.c, &gemm.d}) {
    require(m->address % *alignment++ == 0, Error::kNotSupported,
            "an operand is less aligned than the preference promised");
  }
  return static_cast<int32_t>(choice.algorithm);
}

cublasLtMatmulHeuristicResult_t candidate(uint32_t algorithm, const Preference& preference) {
  constexpr uint32_t kWidestLoad = 16;
  Choice choice{Choice::kMagic, algorithm, {}};
  for (int i = 0; i < 4; ++i)
    choice.alignments[i] = std::clamp(preference.alignments[i], 1u, kWidestLoad);
  cublasLtMatmulHeuristicResult_t result{};
  std::memcpy(&result.algo, &choice, sizeof choice);
  result.workspaceSize = kAlgorithms[algorithm].workspace_bytes;
  result.wavesCount = 1;
  return result;
}

}  // namespace

size_t cublasLtGetVersion() {
  return counted(__func__, [] { return config().blas_version; });
}

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return counted(__func__, [&] { return blas_status_text(status); });
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return blas_call(__func__,
                   [&] { create(library().handles, handle, current_context().device->ordinal); });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return blas_call(__func__,
                   [&] { library().handles.remove(raw(handle), Error::kNotInitialized); });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
  return blas_call(__func__, [&] {
    create(library().operations, operation, Operation{compute_type, scale_type});
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return blas_call(__func__, [&] { destroy(library().operations, operation); });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* data, size_t bytes) {
  return blas_call(__func__, [&] {
    Operation& operation = object_at(library().operations, handle);
    const AttributeValue value{data, bytes};
    switch (attribute) {
      case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE:
        return value.store(operation.compute_type);
      case CUBLASLT_MATMUL_DESC_SCALE_TYPE:
        return value.store(operation.scale_type);
      case CUBLASLT_MATMUL_DESC_POINTER_MODE:
        return value.store(operation.pointer_mode);
      case CUBLASLT_MATMUL_DESC_TRANSA:
        return value.store(operation.transpose_a);
      case CUBLASLT_MATMUL_DESC_TRANSB:
        return value.store(operation.transpose_b);
      case CUBLASLT_MATMUL_DESC_TRANSC:
        return value.store(operation.transpose_c);
      case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return value.store(operation.epilogue);
      case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return value.store(operation.bias);
      case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE:
        return value.store(operation.bias_stride);
      case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
        return value.store(operation.bias_type);
      default:
        throw kUnknownAttribute;
    }
  });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns,
                                          int64_t leading_dimension) {
  return blas_call(__func__, [&] {
    create(library().layouts, layout, Layout{type, rows, columns, leading_dimension});
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return blas_call(__func__, [&] { destroy(library().layouts, layout); });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* data, size_t bytes) {
  return blas_call(__func__, [&] {
    Layout& layout = object_at(library().layouts, handle);
    const AttributeValue value{data, bytes};
    switch (attribute) {
      case CUBLASLT_MATRIX_LAYOUT_TYPE:
        return value.store(layout.type);
      case CUBLASLT_MATRIX_LAYOUT_ORDER:
        return value.store(layout.order);
      case CUBLASLT_MATRIX_LAYOUT_ROWS:
        return value.store(layout.rows);
      case CUBLASLT_MATRIX_LAYOUT_COLS:
        return value.store(layout.columns);
      case CUBLASLT_MATRIX_LAYOUT_LD:
        return value.store(layout.leading_dimension);
      case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
        return value.store(layout.batch_count);
      case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
        return value.store(layout.batch_stride);
      default:
        throw kUnknownAttribute;
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return blas_call(__func__, [&] { create(library().preferences, preference, Preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return blas_call(__func__, [&] { destroy(library().preferences, preference); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* data, size_t bytes) {
  return blas_call(__func__, [&] {
    Preference& preference = object_at(library().preferences, handle);
    const AttributeValue value{data, bytes};
    switch (attribute) {
      case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
        return value.store(preference.workspace_bytes);
      case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
        return value.store(preference.reduction_schemes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
        return value.store(
            preference.alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES]);
      default:
        throw kUnknownAttribute;
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference_handle,
                                              int wanted, cublasLtMatmulHeuristicResult_t results[],
                                              int* found) {
  return blas_call(__func__, [&] {
    int& count = deref(found) = 0;
    check_handle(handle);
    require(wanted > 0 && results != nullptr, "there is no room for results");
    describe(object_at(library().operations, operation), a, b, c, d);
    const Preference& preference = object_at(library().preferences, preference_handle);
    for (uint32_t i = 0; i < std::size(kAlgorithms) && count < wanted; ++i) {
      if (kAlgorithms[i].workspace_bytes <= preference.workspace_bytes) {
        results[count++] = candidate(i, preference);
      }
    }
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation_handle,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  return blas_call<Entry::kDiscardable>(__func__, [&] {
    check_handle(handle);
    const Operation& operation = object_at(library().operations, operation_handle);
    StandinGemm gemm = describe(operation, a_layout, b_layout, c_layout, d_layout);
    gemm.a.address = raw(a);
    gemm.b.address = raw(b);
    gemm.c.address = raw(c);
    gemm.d.address = raw(d);
    gemm.alpha = scalar(operation, alpha);
    gemm.beta = scalar(operation, beta);
    gemm.workspace = raw(workspace);
    gemm.workspace_bytes = workspace_bytes;
    if ((operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) {
      require(operation.bias != 0, "the epilogue needs a bias pointer");
      gemm.bias = operation.bias;
    }
    require(gemm.workspace % kWorkspaceAlignment == 0, "the workspace is not 256-byte aligned");
    require(c != d || (gemm.c.leading_dimension == gemm.d.leading_dimension &&
                       gemm.c.batch_stride == gemm.d.batch_stride),
            "in place, C and D must have the same layout");
    gemm.algorithm = check_choice(algo, gemm);
    submit_gemm(gemm, {element_bytes(gemm.a.data_type), element_bytes(gemm.d.data_type)},
                kAlgorithms[gemm.algorithm].slowdown, raw(stream));
  });
}
