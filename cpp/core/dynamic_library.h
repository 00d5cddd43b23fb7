// Vendor libraries are opened on first use, so that a program starts on a machine without them.
#pragma once

#include <string>

#include "core/error.h"

namespace gpubridge::core {

// Stays loaded for the life of the process.
class DynamicLibrary {
 public:
  // Asks the dynamic loader for the versioned `file`, then tries the folders where toolkits, conda
  // and pip put it. Throws NOT_FOUND if it is nowhere, and UNAVAILABLE if it does not load. `cure`
  // says how to get a good copy.
  DynamicLibrary(const std::string& file, std::string cure);

  const std::string& path() const { return path_; }

  // Notes the library's version for later messages, and throws unless `is_enough`.
  bool require_version(bool is_enough, std::string found, const std::string& needed);
  const std::string& version() const { return version_; }

  void* symbol(const char* name) const;

 private:
  void* handle_ = nullptr;
  std::string path_;
  std::string version_;
  std::string cure_;
};

// A function of a library, with its name for messages.
template <class Function>
struct Symbol {
  Symbol(const DynamicLibrary& library, const char* name)
      : function(reinterpret_cast<Function*>(library.symbol(name))), name(name) {}
  // For an adapter round the function called `name`.
  Symbol(Function* function, const char* name) : function(function), name(name) {}

  Function* function;
  const char* name;
};

}  // namespace gpubridge::core

#define GPUBRIDGE_STRINGIFY_AS_IS(text) #text
#define GPUBRIDGE_STRINGIFY(text) GPUBRIDGE_STRINGIFY_AS_IS(text)

// Declares a member of a struct that has a `library`. Vendors' headers rename functions with macros
// (cuMemAlloc is cuMemAlloc_v2), so the name is expanded before it is looked up.
#define GPUBRIDGE_SYMBOL(member, name) \
  ::gpubridge::core::Symbol<decltype(::name)> member { library, GPUBRIDGE_STRINGIFY(name) }
