// Linked into every plugin library: collects what its sources register, for the program that loads
// it. exports.map hides everything but the last two symbols.
#include <gpubridge/abi.h>

#include <vector>

namespace {

// A function, so that the list exists before any other file's initialisers use it.
std::vector<const gpubridge_plugin*>& registered() {
  static std::vector<const gpubridge_plugin*> plugins;
  return plugins;
}

}  // namespace

extern "C" {

void gpubridge_register(const gpubridge_plugin* plugin) { registered().push_back(plugin); }

// Data, so that a loader can read it from the file without running any of the library's code.
__attribute__((visibility("default"))) extern const uint32_t gpubridge_abi_version[2] = {
    GPUBRIDGE_ABI_MAJOR, GPUBRIDGE_ABI_MINOR};

__attribute__((visibility("default"))) const gpubridge_plugin* const* gpubridge_plugins(
    size_t* count) {
  *count = registered().size();
  return registered().data();
}

}  // extern "C"
