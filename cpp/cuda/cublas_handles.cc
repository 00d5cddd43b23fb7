// The cuBLAS and cuBLASLt handles that ops borrow.
#include <cublas_v2.h>

#include <mutex>
#include <vector>

#include "core/registry.h"
#include "cuda/cublas_lt.h"
#include "gpu/stream.h"

namespace gpubridge::gpu {
namespace {

struct Cublas {
  // cuBLAS needs cuBLASLt, and finds it wherever it lies once that is loaded.
  const CublasLt& dependency = cublas_lt();
  core::DynamicLibrary library{"libcublas.so." GPUBRIDGE_STRINGIFY(CUBLAS_VER_MAJOR), kCublasCure};
  GPUBRIDGE_SYMBOL(create, cublasCreate);
  GPUBRIDGE_SYMBOL(set_stream, cublasSetStream);
  GPUBRIDGE_SYMBOL(set_workspace, cublasSetWorkspace);
  GPUBRIDGE_SYMBOL(set_pointer_mode, cublasSetPointerMode);
  GPUBRIDGE_SYMBOL(set_math_mode, cublasSetMathMode);
};

// Destroying a handle waits for the whole device, so handles are pooled instead of tied to streams.
// Each loan has a workspace of its own, which is what lets a handle move between busy streams.
class CublasHandles final : public core::HandlePool {
 public:
  explicit CublasHandles(const core::Executor& executor) : executor_(executor) {}

  size_t workspace_bytes() const override { return kCublasWorkspaceBytes; }

  size_t acquire(const core::Stream& stream, core::Address workspace) const override {
    const core::Activation activation(executor_);
    cublasHandle_t handle = take();
    try {
      call_cublas(api_.set_stream, handle, static_cast<const Stream&>(stream).handle());
      call_cublas(api_.set_workspace, handle, reinterpret_cast<void*>(workspace),
                  workspace_bytes());
      call_cublas(api_.set_pointer_mode, handle, CUBLAS_POINTER_MODE_HOST);
      call_cublas(api_.set_math_mode, handle, CUBLAS_DEFAULT_MATH);
    } catch (...) {
      release(reinterpret_cast<size_t>(handle));
      throw;
    }
    return reinterpret_cast<size_t>(handle);
  }

  void release(size_t handle) const noexcept override {
    const std::lock_guard lock(mutex_);
    idle_.push_back(reinterpret_cast<cublasHandle_t>(handle));
  }

 private:
  cublasHandle_t take() const {
    const std::lock_guard lock(mutex_);
    cublasHandle_t handle = nullptr;
    if (idle_.empty()) {
      call_cublas(api_.create, &handle);
    } else {
      handle = idle_.back();
      idle_.pop_back();
    }
    return handle;
  }

  const core::Executor& executor_;
  const Cublas api_{};
  mutable std::mutex mutex_;
  mutable std::vector<cublasHandle_t> idle_;
};

// A cuBLASLt call takes its stream and workspace as arguments, so there is nothing to bind.
class CublasLtHandles final : public core::HandlePool {
 public:
  explicit CublasLtHandles(const core::Executor& executor) : handle_(cublas_lt_handle(executor)) {}

  size_t workspace_bytes() const override { return 0; }
  size_t acquire(const core::Stream&, core::Address) const override {
    return reinterpret_cast<size_t>(handle_);
  }
  void release(size_t) const noexcept override {}

 private:
  cublasLtHandle_t handle_;
};

[[maybe_unused]] const bool registered =
    core::register_plugin(kPlatform, "cublas", core::make_plugin<CublasHandles>) &&
    core::register_plugin(kPlatform, "cublasLt", core::make_plugin<CublasLtHandles>);

}  // namespace
}  // namespace gpubridge::gpu
