// The math plugins that a platform may offer. The rules in core/executor.h hold here too.
#pragma once

#include "core/executor.h"

namespace gpubridge::core {

// Defined by the bridge, in bridge/src/ffi.rs.
struct GemmOperands;
struct GemmProblem;

// Made once for each device, on first use.
class Plugin {
 public:
  virtual ~Plugin() = default;
};

// One or more algorithms for a problem, the likeliest first. Work that was queued or captured does
// not need its plan.
class GemmPlan {
 public:
  virtual ~GemmPlan() = default;
  virtual size_t algorithm_count() const = 0;
  virtual size_t workspace_bytes(size_t algorithm) const = 0;
  virtual void run(const Stream& stream, size_t algorithm, const GemmOperands& operands) const = 0;
};

class Blas : public Plugin {
 public:
  static constexpr const char* kKind = "blas";

  // All that the order of its algorithms depends on, besides the device.
  virtual rust::String version() const = 0;

  // The problem is not empty. Returns null if there is no algorithm for it, in which case Rust asks
  // again with less of the epilogue.
  virtual std::unique_ptr<GemmPlan> plan(const GemmProblem& problem,
                                         size_t max_algorithms) const = 0;
};

// Lends a vendor library's handles to ops. Its kind is the library's name.
class HandlePool : public Plugin {
 public:
  virtual size_t workspace_bytes() const = 0;
  // The handle is bound to the stream and the workspace, and has default settings.
  virtual size_t acquire(const Stream& stream, Address workspace) const = 0;
  virtual void release(size_t handle) const noexcept = 0;
};

}  // namespace gpubridge::core
