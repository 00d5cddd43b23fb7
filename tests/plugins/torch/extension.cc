// A user's extension, which knows nothing of gpubridge.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

namespace {

at::Tensor& kept() {
  static auto* tensor = new at::Tensor;
  return *tensor;
}

}  // namespace

TORCH_LIBRARY(probe, library) {
  library.def("address(Tensor x) -> int", [](const at::Tensor& x) {
    return static_cast<int64_t>(reinterpret_cast<intptr_t>(x.const_data_ptr()));
  });
  library.def("is_inference() -> bool", [] { return c10::InferenceMode::is_enabled(); });
  library.def("keep_tail(Tensor x) -> ()", [](const at::Tensor& x) { kept() = x.slice(0, 1); });
  library.def("give_back() -> Tensor", [] { return std::exchange(kept(), {}); });
  library.def("fail() -> ()", []() -> void { throw 42; });
}
