// What a library of collectives implements. The rules in core/executor.h hold here too.
#pragma once

#include "core/plugins.h"

namespace gpubridge::core {

// Defined by the bridge, in bridge/src/ffi/collectives.rs.
struct Collective;

// One rank. Rust checks every request, keeps the deadlines, and lets one thread at a time call.
//
// Only the destructor and `abort` may block. Joining, `submit` and `flush` begin something, and
// nothing else is begun until `is_ready`.
class Communicator {
 public:
  // Follows either a `flush` that has finished, or `abort`.
  virtual ~Communicator() = default;

  // Throws if the communicator has failed.
  virtual bool is_ready() const = 0;

  // The request is not empty, and is on the stream once `is_ready`.
  virtual void submit(const Stream& stream, const Collective& request) const = 0;

  // Delivers what other ranks still need. No work is queued, and no graph holds any.
  virtual void flush() const = 0;

  // At once ends the queued work, and whatever was begun. It may then block while a graph holds
  // any work, which stays safe to replay.
  virtual void abort() const noexcept = 0;
};

// Its kind is "collectives." and its name.
class CollectivesProvider : public Plugin {
 public:
  // What ranks meet by. One makes it, and all pass it to `join`.
  virtual rust::Vec<uint8_t> make_id() const = 0;

  // Whether the environment names a meeting place, so that `make_id` gives all ranks the same.
  virtual bool has_preset_id() const = 0;

  // Empty if ranks whose graphs disagree cannot overrun each other's buffers. Otherwise, the
  // setting that would make it so.
  virtual rust::String setting_for_safe_graphs() const = 0;

  virtual std::unique_ptr<Communicator> join(rust::Slice<const uint8_t> id, uint32_t rank,
                                             uint32_t size) const = 0;
};

std::unique_ptr<CollectivesProvider> create_collectives_provider(rust::Str platform, rust::Str name,
                                                                 const Executor& executor);

}  // namespace gpubridge::core
