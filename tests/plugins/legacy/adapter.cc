// All that it takes to call tests/legacy from Rust.
#include <classifier.h>
#include <gpubridge/op.h>

class Classify {
 public:
  explicit Classify(const gpubridge::Attributes& attributes)
      : model_{attributes.get<std::vector<float>>("weights"), attributes.get<int>("classes"),
               attributes.get("temperature", 1.0f)},
        classifier_(model_) {}

  void operator()(gpubridge::Context& ctx, gpubridge::In<float, 1> features,
                  gpubridge::Out<float, 1> probabilities) {
    if (features.shape(0) != model_.features() || probabilities.shape(0) != model_.classes) {
      throw std::invalid_argument("the model has " + std::to_string(model_.features()) +
                                  " features and " + std::to_string(model_.classes) + " classes");
    }
    // The CPU twin reads its input at once, so earlier work has to have run.
    ctx.synchronize();
    classifier_.classify(features.data(), probabilities.data());
  }

 private:
  classifier::Model model_;
#ifdef GPUBRIDGE_CUDA
  classifier::CudaClassifier classifier_;
#else
  classifier::CpuClassifier classifier_;
#endif
};
GPUBRIDGE_PLUGIN("classify", Classify)
    .args("features", "probabilities")
    .blocking()
    .uses_default_stream();
