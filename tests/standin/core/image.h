// What a front end could read from a module's code.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace standin {

struct Image {
  // The size of each parameter of each kernel.
  std::map<std::string, std::vector<uint32_t>> kernels;
  // The size of each variable, where the image has a cubin.
  std::map<std::string, uint64_t> variables;
  // All the code is compressed, so any kernel name has to be believed.
  bool opaque = false;
};

}  // namespace standin
