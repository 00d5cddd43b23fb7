// Ops that report what they were given, and ops that fail.
#include <gpubridge/op.h>

#include <cstring>
#include <numeric>

namespace {

using namespace gpubridge;

void checked(Context&, In<OneOf<half, float>, 2>, Out<float>, int32_t, HostOut<int32_t> ran) {
  ran[0] = 1;
}
GPUBRIDGE_OP("checked", checked).args("x", "y", "count", "ran");

void unnamed(Context&, StridedOut<float>) {}
GPUBRIDGE_OP("unnamed", unnamed);

void four(Context&, In<float, 2>, In<float, 2>, In<float, 2>, Out<float, 2>) {}
GPUBRIDGE_OP("four", four);

// The type and width are those that C++ sees after dispatch.
void copy_any(Context& ctx, In<> x, Out<> y, HostOut<uint64_t> seen) {
  x.visit([&](auto typed) {
    using T = std::remove_const_t<typename decltype(typed)::Element>;
    seen[0] = dtype_of<T>();
    seen[1] = sizeof(T);
  });
  ctx.copy(y, x);
}
GPUBRIDGE_OP("copy_any", copy_any).args("x", "y", "seen");

void scalars(Context&, bool a, int8_t b, uint8_t c, int16_t d, uint16_t e, int32_t f, uint32_t g,
             int64_t h, size_t i, fp8_e4m3 j, fp8_e5m2 k, half l, bfloat16 m, float n, double o,
             HostOut<double> seen) {
  const double all[] = {double(a), double(b), double(c), double(d), double(e),
                        double(f), double(g), double(h), double(i), float(j),
                        float(k),  float(l),  float(m),  n,         o};
  std::copy_n(all, seen.size(), seen.begin());
}
GPUBRIDGE_OP("scalars", scalars);

void or_zeros(Context& ctx, std::optional<In<int32_t>> x, Out<int32_t> y,
              std::optional<int32_t> fallback, HostOut<int32_t> seen) {
  x ? ctx.copy(y, *x) : ctx.zero(y);
  seen[0] = fallback.value_or(-1);
}
GPUBRIDGE_OP("or_zeros", or_zeros).args("x", "y", "fallback", "seen");

void concatenate(Context& ctx, List<In<float>> parts, Returned<float, 1> joined) {
  size_t total = 0;
  for (In<float> part : parts) total += part.size();
  float* next = joined.allocate(total).data();
  for (In<float> part : parts) {
    ctx.copy(next, part.data(), part.size());
    next += part.size();
  }
}
GPUBRIDGE_OP("concatenate", concatenate).args("parts", "joined");

void running_sum(Context&, HostIn<int64_t> x, HostOut<int64_t> sums) {
  if (x.size() != sums.size()) throw std::invalid_argument("x and sums differ in length");
  std::partial_sum(x.begin(), x.end(), sums.begin());
}
GPUBRIDGE_OP("running_sum", running_sum).args("x", "sums");

void echo(Context&, std::string_view first, const std::string& second, HostOut<uint8_t> both) {
  const std::string text = std::string(first) + second;
  if (text.size() != both.size()) throw std::invalid_argument("the text does not fit");
  std::copy(text.begin(), text.end(), both.begin());
}
GPUBRIDGE_OP("echo", echo);

struct Status {};

void raise(Context&, std::string_view what) {
  if (what == "invalid_argument") throw std::invalid_argument("bad shape");
  if (what == "runtime_error") throw std::runtime_error("no engine");
  if (what == "bad_alloc") throw std::bad_alloc();
  if (what == "Error") throw Error(GPUBRIDGE_VENDOR, "cuDNN said no", 3000);
  if (what == "string") throw std::string("a string");
  if (what == "literal") throw "a literal";
  if (what == "null") throw static_cast<const char*>(nullptr);
  if (what == "not UTF-8") throw std::runtime_error("caf\xe9");
  if (what == "int") throw 7;
  if (what == "struct") throw Status{};
}
GPUBRIDGE_OP("raise", raise);

// The libraries define this too.
void clash(Context&) {}
GPUBRIDGE_OP("clash", clash);

// As from a prebuilt archive: only the fields that every version begins with can be trusted.
const struct Future {
  Future() {
    std::memset(&plugin, 0xff, sizeof plugin);
    plugin.abi_major = GPUBRIDGE_ABI_MAJOR + 1;
    plugin.abi_minor = 0;
    plugin.name = "from_the_future";
    plugin.platform = detail::kPlatform;
    plugin.source = __FILE__;
    gpubridge_register(&plugin);
  }
  gpubridge_plugin plugin;
} future;

}  // namespace
