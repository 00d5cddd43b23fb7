// probabilities = softmax(weights * features / temperature)
#pragma once

#include <memory>
#include <stdexcept>
#include <vector>

namespace classifier {

struct Model {
  std::vector<float> weights;  // A row for each class.
  int classes;
  float temperature;

  int features() const { return static_cast<int>(weights.size()) / classes; }

  const Model& validated() const {
    if (classes <= 0 || weights.empty() || weights.size() % classes != 0) {
      throw std::runtime_error("the weights do not divide into classes");
    }
    if (!(temperature > 0)) throw std::runtime_error("the temperature is not positive");
    return *this;
  }
};

class CpuClassifier {
 public:
  explicit CpuClassifier(const Model& model) : model_(model.validated()) {}
  void classify(const float* features, float* probabilities);

 private:
  Model model_;
};

// Takes device pointers, works on stream 0 and waits for it. It is not thread-safe.
class CudaClassifier {
 public:
  explicit CudaClassifier(const Model& model);
  ~CudaClassifier();
  void classify(const float* features, float* probabilities);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace classifier
