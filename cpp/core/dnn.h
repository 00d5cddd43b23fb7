// What a DNN plugin implements. The rules in core/executor.h hold here too.
//
// A platform need not have one: whatever is not planned here runs on the kernels in kernels/dnn.
#pragma once

#include "core/plugins.h"

namespace gpubridge::core {

// Defined by the bridge, in bridge/src/ffi/dnn.rs.
struct DnnOperands;
struct DnnProblem;
struct WindowShape;

// One or more algorithms for a problem, the likeliest first. Rust keeps a plan for as long as
// queued work or a graph uses it.
class DnnPlan {
 public:
  virtual ~DnnPlan() = default;
  virtual size_t algorithm_count() const = 0;
  // Comes before each `run`. It may compile the algorithm, and throws if that fails.
  virtual size_t workspace_bytes(size_t algorithm) const = 0;
  virtual void run(const Stream& stream, size_t algorithm, const DnnOperands& operands) const = 0;
};

class Dnn : public Plugin {
 public:
  static constexpr const char* kKind = "dnn";

  // All that the order of its algorithms depends on, besides the device.
  virtual rust::String version() const = 0;

  // The size of a convolution's weights in a form of the plugin's own, which obliges it to plan
  // every such convolution. With 0 they are in the images' layout: OIHW, or OHWI for channels-last.
  virtual size_t packed_bytes(const WindowShape&, uint8_t /*dtype*/) const { return 0; }
  // From OIHW.
  virtual void pack(const Stream&, const WindowShape&, uint8_t /*dtype*/, Address /*from*/,
                    Address /*to*/) const {}

  // The problem is not empty. Returns null to leave it to our kernels: if there is no algorithm, or
  // if only one is asked for and ours is likely to be faster. A convolution is then asked for again
  // with no bias, residual or activation, which a kernel of ours can add.
  virtual std::unique_ptr<DnnPlan> plan(const DnnProblem& problem, size_t max_algorithms) const = 0;
};

std::unique_ptr<Dnn> create_dnn(rust::Str platform, const Executor& executor);

}  // namespace gpubridge::core
