// Written against StreamExecutor alone. It knows nothing of gpubridge.
#pragma once

#include "xla/stream_executor/stream.h"

// Moves a signal later by some samples, with silence before it.
inline absl::Status Delay(stream_executor::Stream* stream, stream_executor::DeviceAddress<float> in,
                          stream_executor::DeviceAddress<float> out, uint64_t samples) {
  if (out.ElementCount() != in.ElementCount() || samples >= in.ElementCount()) {
    return absl::InvalidArgumentError("the signals need one length, greater than the delay");
  }
  if (absl::Status status = stream->MemZero(&out, samples * sizeof(float)); !status.ok()) {
    return status;
  }
  auto rest = out.GetSlice(samples, out.ElementCount() - samples);
  return stream->MemcpyD2D(&rest, in, rest.size());
}
