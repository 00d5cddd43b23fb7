// Non-maximum suppression: from the best score down, keep each box that overlaps no kept box by
// more than a threshold. One source serves the host and the GPU.
#include <gpubridge/op.h>

namespace {

using gpubridge::BoundedOut;
using gpubridge::Context;
using gpubridge::In;
using gpubridge::Returned;

struct Box {
  float left, top, right, bottom;
};

// A bit for each of 64 boxes that follow each other in score order.
using Word = unsigned long long;
constexpr unsigned kWordBits = 64;
constexpr unsigned kThreads = 256;

// Integers that compare as the scores do, with NaN last.
__device__ unsigned sort_key(float score) {
  if (score != score) return 0;
  const unsigned bits = score == 0 ? 0 : __float_as_uint(score);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

// A box's place is the number of boxes that beat it. That is quadratic, as the next step is anyway,
// and it is stable and takes one launch.
__global__ void sort_by_score(const Box* boxes, const float* scores, size_t count, Box* sorted,
                              int64_t* origins) {
  __shared__ unsigned keys[kThreads];
  const size_t own = size_t{blockIdx.x} * kThreads + threadIdx.x;
  const unsigned key = own < count ? sort_key(scores[own]) : 0;
  size_t place = 0;
  for (size_t first = 0; first < count; first += kThreads) {
    if (first + threadIdx.x < count) keys[threadIdx.x] = sort_key(scores[first + threadIdx.x]);
    __syncthreads();
    for (unsigned i = 0; i < kThreads && first + i < count; ++i) {
      place += keys[i] > key || (keys[i] == key && first + i < own);
    }
    __syncthreads();
  }
  if (own >= count) return;
  sorted[place] = boxes[own];
  origins[place] = static_cast<int64_t>(own);
}

__device__ float area(const Box& box) {
  return fmaxf(box.right - box.left, 0) * fmaxf(box.bottom - box.top, 0);
}

__device__ bool overlaps(const Box& a, const Box& b, float threshold) {
  const float shared = area({fmaxf(a.left, b.left), fmaxf(a.top, b.top), fminf(a.right, b.right),
                             fminf(a.bottom, b.bottom)});
  return shared > threshold * (area(a) + area(b) - shared);
}

// Row i of `mask` marks the later boxes that box i suppresses. A block fills one word of 64 rows.
__global__ void mark_overlaps(const Box* sorted, size_t count, float threshold, Word* mask) {
  if (blockIdx.x < blockIdx.y) return;
  __shared__ Box columns[kWordBits];
  const size_t first = size_t{blockIdx.x} * kWordBits;
  if (first + threadIdx.x < count) columns[threadIdx.x] = sorted[first + threadIdx.x];
  __syncthreads();

  const size_t row = size_t{blockIdx.y} * kWordBits + threadIdx.x;
  if (row >= count) return;
  const Box own = sorted[row];
  Word suppressed = 0;
  for (unsigned bit = 0; bit < kWordBits && first + bit < count; ++bit) {
    if (first + bit > row && overlaps(own, columns[bit], threshold)) suppressed |= Word{1} << bit;
  }
  mask[row * gridDim.x + blockIdx.x] = suppressed;
}

// One block settles 64 boxes at a time, then strikes out all that the kept ones suppress.
__global__ void sweep(const Word* mask, const int64_t* origins, size_t count, size_t words,
                      int64_t* kept, size_t capacity, uint64_t* length) {
  Word* struck = gpubridge::dynamic_shared<Word>();
  __shared__ Word diagonal[kWordBits];
  for (size_t word = threadIdx.x; word < words; word += kThreads) struck[word] = 0;

  size_t found = 0;
  for (size_t word = 0; word < words && found < capacity; ++word) {
    const size_t first = word * kWordBits;
    const size_t rows = count - first < kWordBits ? count - first : kWordBits;
    if (threadIdx.x < rows) diagonal[threadIdx.x] = mask[(first + threadIdx.x) * words + word];
    __syncthreads();

    Word survivors = ~struck[word] & ~Word{0} >> (kWordBits - rows);
    for (unsigned bit = 0; bit < rows; ++bit) {
      if (survivors >> bit & 1) survivors &= ~diagonal[bit];
    }
    if (threadIdx.x < rows && survivors >> threadIdx.x & 1) {
      const size_t place = found + __popcll(survivors & ((Word{1} << threadIdx.x) - 1));
      if (place < capacity) kept[place] = origins[first + threadIdx.x];
    }
    for (size_t later = word + 1 + threadIdx.x; later < words; later += kThreads) {
      for (Word rest = survivors; rest != 0; rest &= rest - 1) {
        struck[later] |= mask[(first + __ffsll(rest) - 1) * words + later];
      }
    }
    found += __popcll(survivors);
    __syncthreads();
  }
  if (threadIdx.x == 0) *length = found < capacity ? found : capacity;
}

// Queues work that writes the best `capacity` kept boxes' indices, and how many those are.
void suppress(Context& ctx, In<float, 2> boxes, In<float, 1> scores, float threshold, int64_t* kept,
              size_t capacity, uint64_t* length) {
  const size_t count = scores.size();
  if (boxes.shape(1) != 4 || boxes.size() != 4 * count) {
    throw std::invalid_argument("`boxes` needs a row of 4 for each of the " +
                                std::to_string(count) + " scores");
  }
  const unsigned words = gpubridge::blocks(count, kWordBits).x;
  Box* sorted = ctx.scratch<Box>(count).data();
  int64_t* origins = ctx.scratch<int64_t>(count).data();
  Word* mask = ctx.scratch<Word>(count * words).data();

  ctx.launch(sort_by_score, gpubridge::blocks(count, kThreads), dim3(kThreads),
             reinterpret_cast<const Box*>(boxes.data()), scores.data(), count, sorted, origins);
  ctx.launch(mark_overlaps, dim3(words, words), dim3(kWordBits), sorted, count, threshold, mask);
  ctx.launch(sweep, dim3(1), dim3(kThreads), gpubridge::SharedBytes{words * sizeof(Word)}, mask,
             origins, count, words, kept, capacity, length);
}

// The device writes the length, so nothing waits and a graph can hold this.
void nms_bounded(Context& ctx, In<float, 2> boxes, In<float, 1> scores, float threshold,
                 BoundedOut<int64_t> kept) {
  suppress(ctx, boxes, scores, threshold, kept.data(), kept.size(), kept.length());
}
GPUBRIDGE_OP("nms_bounded", nms_bounded).args("boxes", "scores", "threshold", "kept");

// The output has exactly the right size, at the price of waiting for that size.
void nms(Context& ctx, In<float, 2> boxes, In<float, 1> scores, float threshold,
         Returned<int64_t, 1> kept) {
  const auto found = ctx.scratch<int64_t>(scores.size());
  const auto length = ctx.scratch<uint64_t>(1);
  suppress(ctx, boxes, scores, threshold, found.data(), found.size(), length.data());
  uint64_t count = 0;
  ctx.download(&count, length.data(), 1);
  ctx.copy(kept.allocate(count).data(), found.data(), count);
}
GPUBRIDGE_OP("nms", nms).args("boxes", "scores", "threshold", "kept").blocking();

}  // namespace
