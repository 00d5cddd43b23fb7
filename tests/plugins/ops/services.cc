// Ops that use what the context offers, rightly and wrongly.
#include <gpubridge/op.h>

#include "../probe.h"

namespace {

using namespace gpubridge;

// y = [x, the host's values, zeros], by way of scratch.
void gather(Context& ctx, In<int32_t> x, HostIn<int32_t> values, Out<int32_t> y) {
  if (y.size() < x.size() + values.size()) throw std::invalid_argument("y is too short");
  const auto staged = ctx.scratch<int32_t>(y.size());
  ctx.zero(staged);
  ctx.copy(staged.data(), x.data(), x.size());
  ctx.upload(staged.data() + x.size(), values.data(), values.size());
  ctx.copy(y, staged);
}
GPUBRIDGE_OP("gather", gather);

void churn(Context& ctx, size_t bytes, int32_t rounds) {
  for (int round = 0; round < rounds; ++round) {
    const auto memory = ctx.scratch(bytes);
    ctx.zero(memory);
    ctx.release(memory.data());
  }
}
GPUBRIDGE_OP("churn", churn);

// c = 2 a b^T
void product(Context& ctx, In<Any, 2> a, In<Any, 2> b, Out<> c) {
  ctx.gemm(Gemm(a.shape(0), b.shape(0), a.shape(1)).transpose_b().alpha(2), a, b, c);
}
GPUBRIDGE_OP("product", product);

void misbehave(Context& ctx, std::string_view how, Returned<float, 2> out) {
  float value = 0;
  if (how == "synchronize") ctx.synchronize();
  if (how == "download") ctx.download(&value, ctx.scratch<float>(1).data(), 1);
  if (how == "persistent") ctx.persistent(1);
  if (how == "release") ctx.release(&value);
  if (how == "overflow") ctx.scratch<double>(~size_t{0} / 4);
  if (how == "blocks") blocks(size_t{1} << 40, 2);
  if (how == "negative") out.allocate(-1, 2);
  if (const int64_t shape[] = {3}; how == "rank") out.allocate(shape, 1);
  if (how == "twice") out.allocate(1, 1);
  if (how != "forget") ctx.zero(out.allocate(1, 2));
  if (how == "throw") throw std::runtime_error("too late");
}
GPUBRIDGE_OP("misbehave", misbehave).args("how", "out");

void split(Context& ctx, In<> x, Returned<> first, List<Returned<>> rest) {
  const size_t each = x.size() / (1 + rest.size());
  auto* next = static_cast<const uint8_t*>(x.data());
  const auto fill = [&](Returned<> part) {
    if (part.dtype() != x.dtype()) throw std::invalid_argument("the types differ");
    const auto out = part.allocate(1, each);
    ctx.copy(static_cast<uint8_t*>(out.data()), next, out.size_bytes());
    next += out.size_bytes();
  };
  fill(first);
  for (Returned<> part : rest) fill(part);
}
GPUBRIDGE_OP("split", split);

// Takes the length from device memory, as a kernel would.
void prefix(Context& ctx, In<int16_t> x, In<uint64_t> length, BoundedOut<int16_t> y) {
  if (length.size() != 1) throw std::invalid_argument("there is one length");
  ctx.copy(y, x);
  ctx.copy(y.length(), length.data(), 1);
}
GPUBRIDGE_OP("prefix", prefix);

void fetch(Context& ctx, size_t probe, In<int32_t> x, HostOut<int32_t> values) {
  Probe::at(probe).linger();
  if (x.size() != values.size()) throw std::invalid_argument("the lengths differ");
  ctx.download(values.data(), x.data(), x.size());
}
GPUBRIDGE_OP("fetch", fetch).args("probe", "x", "values").blocking();

// Pays no heed to the context's stream, where the platform has a stream 0.
void copy_on_stream_0([[maybe_unused]] Context& ctx, In<uint8_t> x, Out<uint8_t> y) {
  if (y.size() < x.size()) throw std::invalid_argument("y is too short");
#ifdef GPUBRIDGE_CUDA
  check(cudaMemsetAsync(y.data(), 0, y.size()));
  check(cudaMemcpyAsync(y.data(), x.data(), x.size(), cudaMemcpyDeviceToDevice));
#else
  ctx.zero(y);
  ctx.copy(y.data(), x.data(), x.size());
#endif
}
GPUBRIDGE_OP("copy_on_stream_0", copy_on_stream_0).uses_default_stream();
GPUBRIDGE_OP("block_on_stream_0", copy_on_stream_0).uses_default_stream().blocking();

}  // namespace
