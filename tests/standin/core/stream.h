// Streams. Their work runs on whichever thread first has to wait for it, and no sooner.
#pragma once

#include "core/machine.h"

namespace standin {

constexpr Handle kLegacyStream = 1;
constexpr Handle kPerThreadStream = 2;

using StreamPtr = std::shared_ptr<Stream>;

StreamPtr add_stream(Context& context, bool blocking);
Handle create_stream(bool blocking);
void destroy_stream(Handle handle);

// Resolves the default streams in the current context. Some context must be current.
StreamPtr stream_at(Handle handle);
// As above, for work that runs on the device: the stream's own context must be current.
StreamPtr current_stream_at(Handle handle);

// Queues `work`, or adds it to the stream's capture.
void submit(const StreamPtr& stream, Work work);

inline Point tail(const StreamPtr& stream) { return {stream, stream->submitted()}; }
inline bool reached(const Point& point) {
  return !point.stream || point.stream->completed >= point.count;
}

// Runs only what `point` depends on. Returns false if a held stream is in the way.
bool advance(const Point& point);
// As above, but blocks, without the lock, while a held stream is in the way.
void wait(Point point);

void synchronize_stream(const StreamPtr& stream);
Error query_stream(const StreamPtr& stream);
// Waits for all queued work. Only the explicit form conflicts with a capture.
void drain_context(Context& context);
void synchronize_context(Context& context);

}  // namespace standin
