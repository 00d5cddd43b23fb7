#include <cublas_v2.h>
#include <thrust/device_ptr.h>
#include <thrust/reduce.h>

#include <string>

#include "classifier.h"
#include "softmax.cuh"

namespace classifier {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

struct Larger {
  __host__ __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

__global__ void exponentiate(float* scores, int count, float best, float temperature) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) scores[i] = softmax_weight(scores[i], best, temperature);
}

__global__ void divide(float* values, int count, float total) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] /= total;
}

}  // namespace

struct CudaClassifier::State {
  ~State() {
    if (cublas) cublasDestroy(cublas);
    cudaFree(weights);
  }

  Model model;
  float* weights = nullptr;
  cublasHandle_t cublas = nullptr;
};

CudaClassifier::CudaClassifier(const Model& model) : state_(new State{model.validated()}) {
  const size_t bytes = model.weights.size() * sizeof(float);
  check(cudaMalloc(&state_->weights, bytes));
  check(cudaMemcpy(state_->weights, model.weights.data(), bytes, cudaMemcpyHostToDevice));
  check(cublasCreate(&state_->cublas));
}

CudaClassifier::~CudaClassifier() = default;

void CudaClassifier::classify(const float* features, float* probabilities) {
  const int classes = state_->model.classes, width = state_->model.features();
  const float one = 1, zero = 0;
  check(cublasSgemm(state_->cublas, CUBLAS_OP_T, CUBLAS_OP_N, classes, 1, width, &one,
                    state_->weights, width, features, width, &zero, probabilities, classes));

  const thrust::device_ptr<float> first(probabilities), last = first + classes;
  const int blocks = (classes + 255) / 256;
  const float best = thrust::reduce(first, last, -INFINITY, Larger());
  exponentiate<<<blocks, 256>>>(probabilities, classes, best, state_->model.temperature);
  divide<<<blocks, 256>>>(probabilities, classes, thrust::reduce(first, last));
  check(cudaGetLastError());
}

}  // namespace classifier
