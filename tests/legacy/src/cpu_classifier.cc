#include <algorithm>
#include <cmath>
#include <numeric>

#include "classifier.h"

namespace classifier {

void CpuClassifier::classify(const float* features, float* probabilities) {
  const int width = model_.features();
  std::vector<float> scores(model_.classes);
  for (int i = 0; i < model_.classes; ++i) {
    scores[i] = std::inner_product(features, features + width, &model_.weights[i * width], 0.0f);
  }
  const float best = *std::max_element(scores.begin(), scores.end());
  for (float& score : scores) score = std::exp((score - best) / model_.temperature);
  const float total = std::accumulate(scores.begin(), scores.end(), 0.0f);
  for (const float score : scores) *probabilities++ = score / total;
}

}  // namespace classifier
