// What the two platforms on XLA's StreamExecutor share.
//
// Each extends the platform whose code it runs, and replaces all that XLA has a form of. XLA aborts
// on a broken precondition, so unlike other back ends these check some things again.
#pragma once

#include <dlfcn.h>

#include <string>

#include "core/registry.h"
#include "gpubridge/bridge/src/ffi.rs.h"
#include "gpubridge/xla.h"
#include "xla/stream_executor/platform_manager.h"

namespace gpubridge::xla_platform {

namespace se = stream_executor;

// The plugin through which `xla_stream` reaches a stream.
inline constexpr const char* kStreamPlugin = "stream_executor";

inline se::DeviceAddressBase at(core::Address address, size_t bytes = 0) {
  return se::DeviceAddressBase(reinterpret_cast<void*>(address), bytes);
}

inline se::StreamPriority upstream_priority(core::Priority priority) {
  return priority == core::Priority::High  ? se::StreamPriority::Highest
         : priority == core::Priority::Low ? se::StreamPriority::Lowest
                                           : se::StreamPriority::Default;
}

inline se::StreamExecutor& upstream_executor(const char* platform, uint32_t ordinal) {
  se::Platform* found = check(se::PlatformManager::PlatformWithName(platform));
  return *check(found->ExecutorForDevice(static_cast<int>(ordinal)));
}

// The linked library that holds StreamExecutor.
inline std::string framework_path() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&se::PlatformManager::RegisterPlatform), &found);
  return found.dli_fname;
}

inline core::LoadedLibrary probe_framework() {
  return {rust::String::lossy(framework_path()), GPUBRIDGE_TENSORFLOW_VERSION};
}

// `find` gives the stream that is lent, or throws why an op cannot have it.
template <se::Stream& (*find)(const core::Stream&)>
class StreamLender final : public core::HandlePool {
 public:
  explicit StreamLender(const core::Executor&) {}

  size_t workspace_bytes() const override { return 0; }
  size_t acquire(const core::Stream& stream, core::Address) const override {
    return reinterpret_cast<size_t>(&find(stream));
  }
  void release(size_t) const noexcept override {}
};

}  // namespace gpubridge::xla_platform
