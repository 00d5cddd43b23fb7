// GEMM on cuBLASLt.
//
// cuBLASLt is column-major, and a row-major matrix read that way is its transpose. So this asks for
// C' = B' A': the operands change places, and the bias runs down the rows, as cuBLASLt wants.
#include <climits>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/registry.h"
#include "cuda/cublas_lt.h"
#include "gpu/stream.h"
#include "gpubridge/bridge/src/ffi.rs.h"

namespace gpubridge::gpu {
namespace {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Handle, class Create, class Destroy, class... Arguments>
Owned<Handle> create(const Create& create, const Destroy& destroy, Arguments... arguments) {
  Handle handle = nullptr;
  call_cublas(create, &handle, arguments...);
  return {handle, destroy.function};
}

template <class Setter, class Handle, class Attribute, class Value>
void set(const Setter& setter, const Handle& handle, Attribute attribute, Value value) {
  call_cublas(setter, handle.get(), attribute, &value, sizeof value);
}

cudaDataType_t element_type(uint8_t dtype) {
  switch (dtype) {
    case GPUBRIDGE_F16:
      return CUDA_R_16F;
    case GPUBRIDGE_BF16:
      return CUDA_R_16BF;
    case GPUBRIDGE_F32:
      return CUDA_R_32F;
    default:
      return CUDA_R_64F;
  }
}

uint32_t epilogue(const core::GemmProblem& problem) {
  switch (problem.activation) {
    case GPUBRIDGE_RELU:
      return problem.has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case GPUBRIDGE_GELU_TANH:
      return problem.has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default:
      return problem.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

class GemmPlan final : public core::GemmPlan {
 public:
  GemmPlan(const core::Executor& executor, cublasLtHandle_t handle,
           const core::GemmProblem& problem, size_t max_algorithms)
      : executor_(executor),
        handle_(handle),
        problem_(problem),
        a_(layout(0, problem.m, problem.k, problem.transpose_a)),
        b_(layout(1, problem.k, problem.n, problem.transpose_b)),
        c_(layout(2, problem.m, problem.n, false)),
        operation_(describe(0)),
        algorithms_(find_algorithms(max_algorithms)) {}

  size_t algorithm_count() const override { return algorithms_.size(); }
  size_t workspace_bytes(size_t algorithm) const override {
    return algorithms_[algorithm].workspaceSize;
  }

  void run(const core::Stream& stream, size_t algorithm,
           const core::GemmOperands& operands) const override {
    const auto pointer = [](core::Address address) { return reinterpret_cast<void*>(address); };
    const double wide[] = {operands.alpha, operands.beta};
    const float narrow[] = {static_cast<float>(operands.alpha), static_cast<float>(operands.beta)};
    const auto scale = [&](int i) {
      return is_f64() ? static_cast<const void*>(&wide[i]) : &narrow[i];
    };

    const core::Activation activation(executor_);
    const Operation with_bias = problem_.has_bias ? operation_for(operands.bias) : nullptr;
    call_cublas(api_.matmul, handle_, (with_bias ? with_bias : operation_).get(), scale(0),
                pointer(operands.b), b_.get(), pointer(operands.a), a_.get(), scale(1),
                pointer(operands.c), c_.get(), pointer(operands.c), c_.get(),
                &algorithms_[algorithm].algo, pointer(operands.workspace),
                workspace_bytes(algorithm), static_cast<const Stream&>(stream).handle());
  }

 private:
  using Operation = std::shared_ptr<cublasLtMatmulDescOpaque_t>;
  static constexpr size_t kMaxBiases = 256;

  bool is_f64() const { return problem_.dtype == GPUBRIDGE_F64; }

  // `rows` and `columns` are of the row-major operand after its transposition.
  Owned<cublasLtMatrixLayout_t> layout(size_t operand, uint64_t rows, uint64_t columns,
                                       bool transposed) const {
    auto layout = create<cublasLtMatrixLayout_t>(
        api_.layout_create, api_.layout_destroy, element_type(problem_.dtype),
        transposed ? rows : columns, transposed ? columns : rows,
        static_cast<int64_t>(problem_.leading[operand]));
    if (problem_.batch > 1) {
      set(api_.layout_set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
          static_cast<int32_t>(problem_.batch));
      set(api_.layout_set, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
          static_cast<int64_t>(problem_.stride[operand]));
    }
    return layout;
  }

  Operation describe(core::Address bias) const {
    const cublasComputeType_t compute = is_f64()        ? CUBLAS_COMPUTE_64F
                                        : problem_.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                        : CUBLAS_COMPUTE_32F;
    Operation operation = create<cublasLtMatmulDesc_t>(
        api_.operation_create, api_.operation_destroy, compute, is_f64() ? CUDA_R_64F : CUDA_R_32F);
    const auto transposition = [](bool on) -> int32_t { return on ? CUBLAS_OP_T : CUBLAS_OP_N; };
    set(api_.operation_set, operation, CUBLASLT_MATMUL_DESC_TRANSA,
        transposition(problem_.transpose_b));
    set(api_.operation_set, operation, CUBLASLT_MATMUL_DESC_TRANSB,
        transposition(problem_.transpose_a));
    set(api_.operation_set, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue(problem_));
    if (bias) set(api_.operation_set, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    return operation;
  }

  // The bias's address is part of the descriptor. One descriptor for each address lets layers of
  // one shape share a plan, across threads, with no call to change it.
  Operation operation_for(core::Address bias) const {
    const std::lock_guard lock(mutex_);
    if (auto found = by_bias_.find(bias); found != by_bias_.end()) return found->second;
    if (by_bias_.size() == kMaxBiases) by_bias_.clear();
    return by_bias_.emplace(bias, describe(bias)).first->second;
  }

  std::vector<cublasLtMatmulHeuristicResult_t> find_algorithms(size_t max_algorithms) const {
    const auto preference =
        create<cublasLtMatmulPreference_t>(api_.preference_create, api_.preference_destroy);
    set(api_.preference_set, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
        uint64_t{kCublasWorkspaceBytes});
    // The other schemes add up a split product in the output's type, which loses precision.
    set(api_.preference_set, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      set(api_.preference_set, preference, operand, problem_.alignment);
    }

    // The heuristic looks at the bias's alignment but never reads it.
    const Operation operation = problem_.has_bias ? describe(problem_.alignment) : operation_;
    std::vector<cublasLtMatmulHeuristicResult_t> algorithms(max_algorithms);
    int found = 0;
    const cublasStatus_t status = api_.heuristic.function(
        handle_, operation.get(), b_.get(), a_.get(), c_.get(), c_.get(), preference.get(),
        static_cast<int>(max_algorithms), algorithms.data(), &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    check_cublas(status, api_.heuristic.name);
    algorithms.resize(found);
    return algorithms;
  }

  const CublasLt& api_ = cublas_lt();
  const core::Executor& executor_;
  const cublasLtHandle_t handle_;
  const core::GemmProblem problem_;
  const Owned<cublasLtMatrixLayout_t> a_, b_, c_;
  const Operation operation_;
  const std::vector<cublasLtMatmulHeuristicResult_t> algorithms_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<core::Address, Operation> by_bias_;
};

class Blas final : public core::Blas {
 public:
  explicit Blas(const core::Executor& executor)
      : executor_(executor), handle_(cublas_lt_handle(executor)) {}

  rust::String version() const override { return "cuBLASLt " + cublas_lt().library.version(); }

  std::unique_ptr<core::GemmPlan> plan(const core::GemmProblem& problem,
                                       size_t max_algorithms) const override {
    // cuBLASLt's GELU is the tanh approximation, and it counts a batch in 32 bits.
    if (problem.activation == GPUBRIDGE_GELU || problem.batch > INT_MAX) return nullptr;
    const core::Activation activation(executor_);
    auto plan = std::make_unique<GemmPlan>(executor_, handle_, problem, max_algorithms);
    if (plan->algorithm_count() == 0) return nullptr;
    return plan;
  }

 private:
  const core::Executor& executor_;
  const cublasLtHandle_t handle_;
};

[[maybe_unused]] const bool registered =
    core::register_plugin(kPlatform, Blas::kKind, core::make_plugin<Blas>);

}  // namespace
}  // namespace gpubridge::gpu
