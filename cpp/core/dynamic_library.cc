#include "core/dynamic_library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <utility>

#include "gpubridge/bridge/src/ffi.rs.h"

namespace gpubridge::core {

DynamicLibrary::DynamicLibrary(const std::string& file, std::string cure) : cure_(std::move(cure)) {
  std::string broken;
  const auto try_open = [&](const std::string& name) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_) return true;
    // Only the loader's text tells a file that is absent from one that it refused.
    const std::string reason = dlerror();
    const bool absent = reason.rfind(name + ": ", 0) == 0 &&
                        reason.find(std::strerror(ENOENT)) != std::string::npos;
    if (!absent && broken.empty()) broken = reason;
    return false;
  };

  std::string searched = "the dynamic loader's path";
  if (!try_open(file)) {
    for (const rust::String& folder : library_folders()) {
      if (try_open(std::string(folder) + '/' + file)) break;
      searched += ", " + std::string(folder);
    }
  }
  if (!handle_ && !broken.empty()) {
    throw Error(GPUBRIDGE_UNAVAILABLE, file + " does not load: " + broken + "; " + cure_);
  }
  if (!handle_) throw Error(GPUBRIDGE_NOT_FOUND, file + " is not in " + searched + "; " + cure_);

  const link_map* map = nullptr;
  path_ = dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : file;
}

bool DynamicLibrary::require_version(bool is_enough, std::string found, const std::string& needed) {
  version_ = std::move(found);
  if (is_enough) return true;
  throw Error(GPUBRIDGE_UNAVAILABLE,
              path_ + " is version " + version_ + ", but " + needed + " is needed; " + cure_);
}

void* DynamicLibrary::symbol(const char* name) const {
  if (void* address = dlsym(handle_, name)) return address;
  const std::string version = version_.empty() ? "" : " (version " + version_ + ")";
  throw Error(GPUBRIDGE_UNAVAILABLE, path_ + version + " has no " + name + "; " + cure_);
}

}  // namespace gpubridge::core
