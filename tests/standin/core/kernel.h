// Modules and kernel launches. A kernel is checked and logged, but not run.
#pragma once

#include <array>

#include "core/machine.h"

namespace standin {

using Dimensions = std::array<uint32_t, 3>;

constexpr uint32_t kMaxThreadsPerBlock = 1024;
constexpr Dimensions kMaxBlock{1024, 1024, 64};
constexpr Dimensions kMaxGrid{0x7fff'ffff, 65535, 65535};
constexpr uint64_t kMaxSharedBytes = 227 * 1024;

struct Launch {
  Dimensions grid;
  Dimensions block;
  uint64_t shared_bytes;
  Handle stream;
  void** arguments;
};

Handle load_module(Image image);
void unload_module(Handle handle);
Function describe_function(const Image& image, const std::string& name);
Handle find_function(Handle module, const std::string& name);
// Its address and size.
std::pair<uint64_t, uint64_t> find_variable(Handle module, const std::string& name);
// The function's own context must be current.
Function& function_at(Handle handle);

void allow_shared_bytes(Function& function, int bytes);
void launch_kernel(const Function& function, const Launch& launch);

}  // namespace standin
