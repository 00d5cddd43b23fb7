#include "softmax.cuh"

namespace classifier {

__device__ float softmax_weight(float score, float best, float temperature) {
  return expf((score - best) / temperature);
}

}  // namespace classifier
