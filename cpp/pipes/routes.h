#pragma once

#include <tensorpipe/tensorpipe.h>

#include <algorithm>

#include "pipes/bridge.h"

namespace gpubridge::pipes {

// Gives an endpoint the transports and channels that are wanted and that work here. Of those that
// both ends of a pipe can use, TensorPipe takes the highest priority.
class Routes {
 public:
  Routes(Endpoint& endpoint, rust::Slice<const rust::String> excluded)
      : endpoint_(endpoint), excluded_(excluded) {}

  template <class Create>
  void add(const char* name, int64_t priority, Create&& create) {
    if (std::find(excluded_.begin(), excluded_.end(), rust::String(name)) != excluded_.end())
      return;
    auto route = create();
    if (!route->isViable()) return;
    if constexpr (std::is_same_v<decltype(*route), tensorpipe::transport::Context&>) {
      endpoint_.context->registerTransport(priority, name, std::move(route));
    } else {
      endpoint_.context->registerChannel(priority, name, std::move(route));
    }
    endpoint_.viable.emplace_back(name);
  }

 private:
  Endpoint& endpoint_;
  rust::Slice<const rust::String> excluded_;
};

}  // namespace gpubridge::pipes
