// TorchScript files and AOTInductor packages.
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/csrc/jit/serialization/import.h>

#include <mutex>

#include "torch/boxed.h"

namespace gpubridge::libtorch {
namespace {

using ::torch::inductor::AOTIModelPackageLoader;
using ::torch::jit::Stack;

c10::FunctionSchema without_self(const c10::FunctionSchema& schema) {
  return schema.cloneWithArguments({schema.arguments().begin() + 1, schema.arguments().end()});
}

class Script final : public Boxed {
 public:
  Script(::torch::jit::Module module, const std::string& method)
      : Boxed(without_self(module.get_method(method).function().getSchema())),
        module_(std::move(module)),
        method_(module_.get_method(method)) {}

 private:
  void run(Stack& stack, const Place&) const override {
    const std::lock_guard lock(mutex_);
    method_.run(stack);
  }

  ::torch::jit::Module module_;
  // Rust orders a model's runs, but a capture is not one.
  mutable std::mutex mutex_;
  mutable ::torch::jit::Method method_;
};

// A package says how many inputs it has only in its description of their nesting, as JSON. Each
// is a leaf there, which has no type.
c10::FunctionSchema schema_of(AOTIModelPackageLoader& loader) {
  constexpr std::string_view kLeaf = R"("type": null)";
  const std::string nesting = loader.get_call_spec().at(0);
  std::vector<c10::Argument> inputs;
  for (size_t at = nesting.find(kLeaf); at != nesting.npos; at = nesting.find(kLeaf, at + 1)) {
    inputs.emplace_back("input" + std::to_string(inputs.size()), c10::TensorType::get());
  }
  return {"model", "", std::move(inputs), {}, /*is_vararg=*/false, /*is_varret=*/true};
}

class Package final : public Boxed {
 public:
  explicit Package(std::unique_ptr<AOTIModelPackageLoader> loader)
      : Boxed(schema_of(*loader)), loader_(std::move(loader)) {}

 private:
  void run(Stack& stack, const Place& place) const override {
    std::vector<at::Tensor> inputs;
    for (c10::IValue& input : stack) inputs.push_back(std::move(input).toTensor());
    stack.clear();
    const std::lock_guard lock(mutex_);
    for (at::Tensor& output : loader_->run(inputs, reinterpret_cast<void*>(place.stream))) {
      stack.emplace_back(std::move(output));
    }
  }

  mutable std::mutex mutex_;
  std::unique_ptr<AOTIModelPackageLoader> loader_;
};

template <class Load>
std::unique_ptr<Callable> load(int32_t gpu, Load&& body) {
  std::unique_ptr<Callable> model;
  run_at({gpu, 0, 0}, [&] {
    model = body();
    // The weights were copied on the default stream, which ours do not wait for.
    if (gpu >= 0) c10::Stream(c10::Stream::DEFAULT, device_of(gpu)).synchronize();
  });
  return model;
}

}  // namespace

std::unique_ptr<Callable> load_script(rust::Slice<const uint8_t> path, rust::Str method,
                                      int32_t gpu) {
  return load(gpu, [&] {
    auto module = ::torch::jit::load(std::string(path.begin(), path.end()), device_of(gpu));
    module.eval();
    if (!module.find_method(std::string(method))) {
      std::vector<std::string> names;
      for (const auto& each : module.get_methods()) names.push_back(each.name());
      throw Error(GPUBRIDGE_NOT_FOUND, "it has no method `" + std::string(method) +
                                           "`; it has: " + c10::Join(", ", names));
    }
    return std::make_unique<Script>(std::move(module), std::string(method));
  });
}

std::unique_ptr<Callable> load_package(rust::Slice<const uint8_t> path, int32_t gpu) {
  return load(gpu, [&] {
    // Otherwise each run records and waits for an event, which a graph cannot hold.
    constexpr bool kSingleThreaded = true;
    auto loader = std::make_unique<AOTIModelPackageLoader>(std::string(path.begin(), path.end()),
                                                           "model", kSingleThreaded, 1, gpu);
    const std::string built_for = loader->get_metadata()["AOTI_DEVICE_KEY"];
    if (c10::Device(built_for).type() != device_of(gpu).type()) {
      throw Error(GPUBRIDGE_INVALID_ARGUMENT,
                  c10::str("it was compiled for ", built_for, "; compile it for ", device_of(gpu)));
    }
    return std::make_unique<Package>(std::move(loader));
  });
}

}  // namespace gpubridge::libtorch
