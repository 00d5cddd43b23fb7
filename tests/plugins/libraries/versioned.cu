// One plugin, built several times with a different VERSION and the same symbols.
#include <gpubridge/op.h>

#include "../probe.h"

using namespace gpubridge;

#ifdef NEEDS_DEPENDENCY
extern "C" int dependency_answer();
int version() { return dependency_answer(); }
#else
int version() { return VERSION; }
#endif

__global__ void stamp_kernel(int32_t* out) { *out = VERSION; }

// The version twice: from the body, then from a kernel.
void stamp(Context& ctx, Out<int32_t> out) {
  if (out.size() != 2) throw std::invalid_argument("a stamp has two elements");
  const int32_t own = version();
  ctx.upload(out.data(), &own, 1);
  ctx.launch(stamp_kernel, dim3(1), dim3(1), out.data() + 1);
}
GPUBRIDGE_OP("stamp", stamp).args("out");

// Strings are what the standard library's two ABIs disagree on.
struct Greeter {
  explicit Greeter(const Attributes& attributes) : name(attributes.get<std::string>("name")) {}
  void operator()(Context&, const std::string& greeting) {
    throw std::runtime_error(greeting + ", " + name);
  }
  std::string name;
};
GPUBRIDGE_PLUGIN("greeter", Greeter);

// The witness lasts until the library is unloaded.
void watch(Context&, size_t probe) { static const Witness witness(probe); }
GPUBRIDGE_OP("watch", watch);

void loaded_four(Context&, In<float, 2>, In<float, 2>, In<float, 2>, Out<float, 2>) {}
GPUBRIDGE_OP("loaded_four", loaded_four);

void clash(Context&) {}
GPUBRIDGE_OP("clash", clash);
