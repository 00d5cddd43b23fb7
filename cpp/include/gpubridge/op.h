// The one header that a plugin needs. docs/plugins.md is the guide.
//
//   void scale(gpubridge::Context& ctx, gpubridge::In<float> x, gpubridge::Out<float> y, float by);
//   GPUBRIDGE_OP("scale", scale).args("x", "y", "by");
//
//   struct Linear {
//     Linear(gpubridge::Context& ctx, const gpubridge::Attributes& attributes);
//     void operator()(gpubridge::Context& ctx, gpubridge::In<float> x, gpubridge::Out<float> y);
//   };
//   GPUBRIDGE_PLUGIN("linear", Linear).args("x", "y").concurrent();
//
// Rust calls these from safe code, so their author vouches that they stay in bounds, never write an
// `In`, and keep no argument's pointer beyond the work that the call queues.
#pragma once

#include "gpubridge/detail/definition.h"

// What every op of this file declares. A header that is included later may redefine it.
#define GPUBRIDGE_FILE_FLAGS 0

#define GPUBRIDGE_JOIN_AS_IS(left, right) left##right
#define GPUBRIDGE_JOIN(left, right) GPUBRIDGE_JOIN_AS_IS(left, right)
#define GPUBRIDGE_REGISTRATION                                                    \
  [[maybe_unused]] static const ::gpubridge::detail::Registration GPUBRIDGE_JOIN( \
      gpubridge_registration_, __COUNTER__)

// Either may be followed by `.args(...)`, `.concurrent()`, `.blocking()` and
// `.uses_default_stream()`.
#define GPUBRIDGE_OP(name, ...) \
  GPUBRIDGE_REGISTRATION =      \
      ::gpubridge::detail::define_function<__VA_ARGS__>(name, __FILE__).with(GPUBRIDGE_FILE_FLAGS)
#define GPUBRIDGE_PLUGIN(name, ...) \
  GPUBRIDGE_REGISTRATION =          \
      ::gpubridge::detail::define_class<__VA_ARGS__>(name, __FILE__).with(GPUBRIDGE_FILE_FLAGS)
