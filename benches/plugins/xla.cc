// Loops of nothing but StreamExecutor's calls. Each is an op only so as to be given a stream and
// buffers, once for the whole loop.
#include <gpubridge/op.h>
#include <gpubridge/xla.h>

#include <map>

namespace {

using namespace gpubridge;
namespace se = stream_executor;

void copy(Context& ctx, In<float> from, Out<float> to, uint64_t count) {
  se::Stream* stream = xla_stream(ctx);
  auto target = xla_address(to);
  while (count-- > 0) check(stream->MemcpyD2D(&target, xla_address(from), target.size()));
}
GPUBRIDGE_OP("xla_copy", copy);

// From pinned memory and back into it, until the host can read it.
void round_trip(Context& ctx, Out<uint32_t> buffer, uint64_t count) {
  se::Stream* stream = xla_stream(ctx);
  auto device = xla_address(buffer);
  static auto* allocations = new std::map<size_t, std::unique_ptr<se::MemoryAllocation>>;
  auto& pinned = (*allocations)[device.size()];
  if (!pinned) pinned = check(stream->parent()->HostMemoryAllocate(device.size()));
  void* host = pinned->address().opaque();
  while (count-- > 0) {
    check(stream->Memcpy(&device, host, device.size()));
    check(stream->Memcpy(host, device, device.size()));
    check(stream->BlockHostUntilDone());
  }
}
GPUBRIDGE_OP("xla_round_trip", round_trip);

#if defined(GPUBRIDGE_CUDA)

void launch(Context& ctx, HostIn<uint8_t> image, In<float> a, In<float> b, Out<float> c,
            uint64_t count) {
  se::Stream* stream = xla_stream(ctx);
  static const auto* spec = new auto(se::KernelLoaderSpec::CreateOwningCudaCubinInMemorySpec(
      {image.begin(), image.end()}, "empty", 3));
  static se::Kernel* kernel = check(stream->parent()->LoadKernel(*spec)).release();
  const auto arguments = se::PackKernelArgs(0, xla_address(a), xla_address(b), xla_address(c));
  while (count-- > 0) check(kernel->Launch(se::ThreadDim(), se::BlockDim(), stream, *arguments));
}
GPUBRIDGE_OP("xla_launch", launch);

// C = A * B, in f16 or bf16.
void gemm(Context& ctx, In<> a, In<> b, Out<> c, size_t m, size_t n, size_t k, uint64_t count) {
  se::Stream* stream = xla_stream(ctx);
  se::blas::BlasSupport* blas = stream->parent()->AsBlas();
  if (!blas) throw std::runtime_error("XLA could not start cuBLAS");
  constexpr auto kPlain = se::blas::Transpose::kNoTranspose;
  const auto type = c.dtype() == GPUBRIDGE_F16 ? se::dnn::kHalf : se::dnn::kBF16;
  const float one = 1, zero = 0;
  auto product = xla_address(c);
  while (count-- > 0) {
    check(blas->DoBlasGemm(stream, kPlain, kPlain, n, m, k, type, &one, xla_address(b), n,
                           xla_address(a), k, &zero, &product, n, se::EngineOptions(),
                           se::blas::CallContext::kNone));
  }
}
GPUBRIDGE_OP("xla_gemm", gemm);

#endif

}  // namespace
