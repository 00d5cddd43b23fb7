// Tells gpubridge-doctor which libtorch was loaded.
#include <dlfcn.h>
#include <link.h>
#include <torch/headeronly/version.h>

#include "core/registry.h"
#include "gpubridge/bridge/src/ffi.rs.h"

namespace gpubridge::libtorch {
namespace {

#if defined(GPUBRIDGE_CUDA)
constexpr const char* kPlatform = "cuda";
constexpr const char* kFile = "libtorch_cuda.so";
#else
constexpr const char* kPlatform = "host";
constexpr const char* kFile = "libtorch_cpu.so";
#endif

core::LoadedLibrary probe() {
  void* handle = dlopen(kFile, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) {
    throw Error(GPUBRIDGE_UNAVAILABLE,
                std::string("the linker dropped ") + kFile +
                    "; call `gpubridge_build::emit_rpaths()` in the program's build.rs");
  }
  link_map* loaded = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, &loaded);
  core::LoadedLibrary found{rust::String::lossy(loaded->l_name), TORCH_VERSION};
  dlclose(handle);
  return found;
}

[[maybe_unused]] const bool registered = core::register_library(kPlatform, "libtorch", probe);

}  // namespace
}  // namespace gpubridge::libtorch
