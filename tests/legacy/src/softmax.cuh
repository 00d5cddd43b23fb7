#pragma once

namespace classifier {

__device__ float softmax_weight(float score, float best, float temperature);

}  // namespace classifier
