// Ops that launch kernels. The names are external, so each platform's copy has the same symbols.
#include <gpubridge/op.h>

using namespace gpubridge;

__device__ inline size_t thread_index() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class T>
__global__ void widen_kernel(const T* x, float* y, size_t count) {
  if (const size_t i = thread_index(); i < count) y[i] = static_cast<float>(x[i]);
}

void widen(Context& ctx, In<> x, Out<float> y) {
  if (x.size() != y.size()) throw std::invalid_argument("x and y differ in length");
  x.visit([&](auto typed) {
    using T = std::remove_const_t<typename decltype(typed)::Element>;
    ctx.launch(widen_kernel<T>, blocks(x.size(), 256), dim3(256), typed.data(), y.data(), x.size());
  });
}
GPUBRIDGE_OP("widen", widen).args("x", "y");

__global__ void add_kernel(Accessor<const float, 2> x, Accessor<float, 2> y) {
  const int64_t row = thread_index() / y.shape[1], column = thread_index() % y.shape[1];
  if (row < y.shape[0]) y(row, column) += x(row, column);
}

void add_to(Context& ctx, StridedIn<float, 2> x, StridedInOut<float, 2> y) {
  if (x.shape(0) != y.shape(0) || x.shape(1) != y.shape(1)) {
    throw std::invalid_argument("x and y differ in shape");
  }
  ctx.launch(add_kernel, blocks(y.size(), 256), dim3(256), x.accessor(), y.accessor());
}
GPUBRIDGE_OP("add_to", add_to).args("x", "y");

__global__ void reverse_kernel(int32_t* values, size_t count) {
  int32_t* copy = dynamic_shared<int32_t>();
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) copy[i] = values[i];
  __syncthreads();
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) values[i] = copy[count - 1 - i];
}

void reverse(Context& ctx, InOut<int32_t> values, uint32_t threads) {
  ctx.launch(reverse_kernel, dim3(1), dim3(threads), SharedBytes{values.size_bytes()},
             values.data(), values.size());
}
GPUBRIDGE_OP("reverse", reverse).args("values", "threads");

// Left to itself, the linker would keep one platform's instance of this for both.
template <class T>
T is_for_host() {
#ifdef GPUBRIDGE_HOST
  return 1;
#else
  return 0;
#endif
}

void which_copy(Context&, HostOut<int32_t> answer) { answer[0] = is_for_host<int32_t>(); }
GPUBRIDGE_OP("which_copy", which_copy);

#ifdef GPUBRIDGE_HOST
void square(Context& ctx, InOut<float> values) {
  ctx.enqueue([data = values.data(), count = values.size()](const host::Threads& threads) {
    threads.parallel_for(count, [&](size_t i) { data[i] *= data[i]; });
  });
}
GPUBRIDGE_OP("square", square);
#endif
