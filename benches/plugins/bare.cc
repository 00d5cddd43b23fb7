// The floor: loops of nothing but the driver's or cuBLASLt's call. Each is an op only so as to be
// given a stream and buffers, once for the whole loop.
#include <cublasLt.h>
#include <cuda.h>
#include <dlfcn.h>
#include <gpubridge/op.h>

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using gpubridge::Context;
using gpubridge::In;
using gpubridge::Out;

// A function of a library that gpubridge has opened. A failure is thrown.
template <class Function>
auto find(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_NOLOAD);
  auto* function = reinterpret_cast<Function*>(handle ? dlsym(handle, name) : nullptr);
  if (!function) throw std::runtime_error(library + " is not open, or has no " + name);
  return [function, name](auto... arguments) {
    if (const int status = function(arguments...)) {
      throw std::runtime_error(name + (" returned " + std::to_string(status)));
    }
  };
}

#define CALLER(library, name)                                      \
  [] {                                                             \
    static const auto call = find<decltype(name)>(library, #name); \
    return call;                                                   \
  }()
#define DRIVER(name) CALLER("libcuda.so.1", name)
#define LT(name) CALLER("libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR), name)

void bare_launch(Context& ctx, gpubridge::HostIn<uint8_t> image, In<float> a, In<float> b,
                 Out<float> c, uint64_t count) {
  static const CUfunction kernel = [&] {
    const std::vector<uint8_t> aligned(image.begin(), image.end());
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    DRIVER(cuModuleLoadData)(&module, aligned.data());
    DRIVER(cuModuleGetFunction)(&function, module, "empty");
    return function;
  }();
  const auto launch = DRIVER(cuLaunchKernel);
  const CUstream stream = ctx.stream();
  const void* pointers[] = {a.data(), b.data(), c.data()};
  void* parameters[] = {&pointers[0], &pointers[1], &pointers[2]};
  while (count-- > 0) launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr);
}

// C = A * B, in f16 or bf16. With a bias it is a linear layer: C = gelu(A * B^T + bias).
void bare_gemm(Context& ctx, In<> a, In<> b, std::optional<In<>> bias, Out<> c, size_t m, size_t n,
               size_t k, uint64_t count) {
  const cublasLtHandle_t handle = ctx.cublas_lt();
  const cudaDataType type = c.value().dtype == GPUBRIDGE_F16 ? CUDA_R_16F : CUDA_R_16BF;
  const auto layout = [type](size_t rows, size_t columns) {
    cublasLtMatrixLayout_t made = nullptr;
    LT(cublasLtMatrixLayoutCreate)(&made, type, columns, rows, columns);
    return std::shared_ptr<cublasLtMatrixLayoutOpaque_t>(made, LT(cublasLtMatrixLayoutDestroy));
  };
  const auto of_a = layout(m, k), of_b = bias ? layout(n, k) : layout(k, n), of_c = layout(m, n);

  cublasLtMatmulDesc_t operation = nullptr;
  LT(cublasLtMatmulDescCreate)(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_owner(operation,
                                                                    LT(cublasLtMatmulDescDestroy));
  const auto set = [operation](cublasLtMatmulDescAttributes_t attribute, auto value) {
    LT(cublasLtMatmulDescSetAttribute)(operation, attribute, &value, sizeof value);
  };
  if (bias) {
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_GELU_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias->data());
  }

  const uint64_t room = 32 << 20;
  cublasLtMatmulPreference_t preference = nullptr;
  LT(cublasLtMatmulPreferenceCreate)(&preference);
  const std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> preference_owner(
      preference, LT(cublasLtMatmulPreferenceDestroy));
  const auto prefer = LT(cublasLtMatmulPreferenceSetAttribute);
  prefer(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room, sizeof room);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const auto choose = LT(cublasLtMatmulAlgoGetHeuristic);
  choose(handle, operation, of_b.get(), of_a.get(), of_c.get(), of_c.get(), preference, 1, &best,
         &found);
  if (found == 0) throw std::runtime_error("cuBLASLt has no algorithm for this product");

  void* workspace = ctx.scratch(room).data();
  const auto multiply = LT(cublasLtMatmul);
  const float one = 1, zero = 0;
  while (count-- > 0) {
    multiply(handle, operation, &one, b.data(), of_b.get(), a.data(), of_a.get(), &zero, c.data(),
             of_c.get(), c.data(), of_c.get(), &best.algo, workspace, room, ctx.stream());
  }
}

}  // namespace

GPUBRIDGE_OP("bare_launch", bare_launch);
GPUBRIDGE_OP("bare_gemm", bare_gemm);
