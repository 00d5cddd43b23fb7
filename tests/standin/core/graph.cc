#include "core/graph.h"

#include <algorithm>

#include "core/config.h"
#include "core/context.h"

namespace standin {
namespace {

[[noreturn]] void invalidate(Capture& capture, Error error, const char* reason) {
  capture.invalidated = true;
  throw Rejection{error, reason};
}

bool all_joined(const Capture& capture) {
  Frontier& joined = capture.streams.front()->frontier;
  return std::all_of(capture.streams.begin(), capture.streams.end(), [&](const StreamPtr& stream) {
    return joined[stream->handle] == stream->frontier[stream->handle];
  });
}

}  // namespace

void begin_capture(Handle handle, CaptureMode mode) {
  const StreamPtr stream = stream_at(handle);
  require(stream->handle != kLegacyStream, Error::kCaptureUnsupported,
          "the legacy stream cannot be captured");
  require(!stream->capture, Error::kIllegalState, "the stream is already being captured");
  stream->capture = std::make_shared<Capture>(Capture{mode, std::this_thread::get_id(), {stream}});
  machine().captures.insert(stream->capture);
}

Handle end_capture(Handle handle) {
  const StreamPtr stream = stream_at(handle);
  const std::shared_ptr<Capture> capture = stream->capture;
  require(capture != nullptr, Error::kIllegalState, "the stream is not being captured");
  if (capture->streams.front() != stream) {
    invalidate(*capture, Error::kCaptureUnmatched, "the capture began on another stream");
  }
  require(capture->mode == CaptureMode::kRelaxed || capture->thread == std::this_thread::get_id(),
          Error::kCaptureWrongThread, "the capture began on another thread");
  const bool joined = all_joined(*capture);
  close_capture(capture);
  require_valid(*capture);
  require(joined, Error::kCaptureUnjoined, "a forked stream has not rejoined the capture's origin");
  return machine().graphs.add(
      std::make_shared<Graph>(Graph{stream->context, std::move(capture->nodes)}));
}

void close_capture(std::shared_ptr<Capture> capture) {
  for (const StreamPtr& stream : capture->streams) {
    stream->capture = nullptr;
    stream->frontier.clear();
  }
  machine().captures.erase(capture);
}

void require_valid(const Capture& capture) {
  require(!capture.invalidated, Error::kCaptureInvalidated,
          "an earlier error invalidated the capture");
}

void capture_work(Stream& stream, Work work) {
  require_valid(*stream.capture);
  work.from_graph = true;
  stream.capture->nodes.push_back(std::move(work));
  ++stream.frontier[stream.handle];
}

void join_capture(const StreamPtr& stream, const Event& event) {
  const std::shared_ptr<Capture> capture = event.capture.lock();
  require(capture != nullptr, Error::kCapturedEvent, "the event's capture has ended");
  require_valid(*capture);
  if (stream->handle == kLegacyStream) {
    invalidate(*capture, Error::kCaptureImplicit, "the legacy stream cannot join a capture");
  }
  if (!stream->capture) {
    stream->capture = capture;
    capture->streams.push_back(stream);
  } else if (stream->capture != capture) {
    capture->invalidated = true;
    invalidate(*stream->capture, Error::kCaptureMerge, "two captures cannot be merged");
  }
  for (const auto& [source, count] : *event.frontier) {
    stream->frontier[source] = std::max(stream->frontier[source], count);
  }
}

void forbid_in_capture(const Stream& stream, Error error, const char* reason) {
  if (stream.capture) invalidate(*stream.capture, error, reason);
}

CaptureMode& thread_capture_mode() {
  thread_local CaptureMode mode = CaptureMode::kGlobal;
  return mode;
}

void forbid_in_strict_capture() {
  if (thread_capture_mode() == CaptureMode::kRelaxed) return;
  for (const auto& capture : machine().captures) {
    const bool ours = capture->thread == std::this_thread::get_id();
    if (capture->mode == CaptureMode::kGlobal ||
        (capture->mode == CaptureMode::kThreadLocal && ours)) {
      invalidate(*capture, Error::kCaptureUnsupported, "only a relaxed capture allows this call");
    }
  }
}

Handle instantiate_graph(Handle handle) {
  const Graph& graph = *machine().graphs.at(handle, Error::kInvalidValue);
  require_current(*graph.context);
  return machine().graph_execs.add(std::make_shared<Graph>(graph));
}

// The order of capture respects every edge, so the nodes replay one after another.
void launch_graph(Handle exec, Handle stream_handle) {
  const StreamPtr stream = current_stream_at(stream_handle);
  Graph& graph = *machine().graph_execs.at(exec, Error::kInvalidValue);
  require_current(*graph.context);
  forbid_in_capture(*stream, Error::kCaptureUnsupported, "a graph launch cannot be captured");
  Work start;
  if (!reached(graph.last_launch)) start.after.push_back(graph.last_launch);
  submit(stream, std::move(start));
  for (const Work& node : graph.nodes) submit(stream, node);
  graph.last_launch = tail(stream);
  static uint64_t replays = 0;
  if (++replays == config().fault_at_replay) {
    raise_fault(*graph.context->device, Error::kIllegalAddress);
  }
}

}  // namespace standin
