// What existing CUDA code does: <<<>>>, Thrust, CUB and cuBLAS.
#include <cublas_v2.h>
#include <dlfcn.h>
#include <gpubridge/op.h>
#include <gpubridge/thrust.h>
#include <thrust/scan.h>

#include <cub/device/device_reduce.cuh>

namespace {

using namespace gpubridge;

__global__ void iota_kernel(int32_t* out, size_t count) {
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) out[i] = static_cast<int32_t>(i);
}

void iota(Context& ctx, Out<int32_t> out, uint32_t threads) {
  iota_kernel<<<1, threads, 0, ctx.stream()>>>(out.data(), out.size());
}
GPUBRIDGE_OP("iota", iota);

void scan(Context& ctx, InOut<int32_t> x) {
  thrust::inclusive_scan(thrust_policy(ctx), x.data(), x.data() + x.size(), x.data());
}
GPUBRIDGE_OP("scan", scan);

void sum(Context& ctx, In<int32_t> x, Out<int32_t> total) {
  if (total.empty()) throw std::invalid_argument("total is empty");
  size_t bytes = 0;
  check(cub::DeviceReduce::Sum(nullptr, bytes, x.data(), total.data(), x.size(), ctx.stream()));
  void* workspace = ctx.scratch(bytes).data();
  check(cub::DeviceReduce::Sum(workspace, bytes, x.data(), total.data(), x.size(), ctx.stream()));
}
GPUBRIDGE_OP("sum", sum);

// The suite does not link cuBLAS, so that it can test a machine without it.
void axpy(Context& ctx, float alpha, In<float> x, InOut<float> y) {
  if (x.size() != y.size()) throw std::invalid_argument("x and y differ in length");
  const cublasHandle_t handle = ctx.cublas();
  if (handle != ctx.cublas() || !ctx.cublas_lt()) throw std::logic_error("a handle is amiss");
  const std::string name = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
  const std::unique_ptr<void, int (*)(void*)> library(dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD),
                                                      dlclose);
  if (!library) throw std::logic_error(name + " is not loaded");
  const auto saxpy =
      reinterpret_cast<decltype(&cublasSaxpy)>(dlsym(library.get(), "cublasSaxpy_v2"));
  if (const int status =
          saxpy(handle, static_cast<int>(x.size()), &alpha, x.data(), 1, y.data(), 1)) {
    throw Error(GPUBRIDGE_VENDOR, "cublasSaxpy failed", status);
  }
}
GPUBRIDGE_OP("axpy", axpy);

}  // namespace
