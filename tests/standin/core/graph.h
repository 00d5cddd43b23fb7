// Stream capture and the graphs that it makes.
#pragma once

#include "core/stream.h"

namespace standin {

void begin_capture(Handle stream, CaptureMode mode);
Handle end_capture(Handle stream);
// Takes every stream out of the capture.
void close_capture(std::shared_ptr<Capture> capture);

void require_valid(const Capture& capture);
void capture_work(Stream& stream, Work work);
// Makes `stream` wait for an event that was recorded in a capture.
void join_capture(const StreamPtr& stream, const Event& event);

// If `stream` is being captured, invalidates the capture and rejects the call.
void forbid_in_capture(const Stream& stream, Error error, const char* reason);
// For calls, such as allocation, that only a relaxed capture tolerates.
void forbid_in_strict_capture();
// Whether the calling thread has exempted itself from that.
CaptureMode& thread_capture_mode();

Handle instantiate_graph(Handle graph);
void launch_graph(Handle exec, Handle stream);

}  // namespace standin
