#include "core/event.h"

#include "core/context.h"
#include "core/graph.h"
#include "core/stream.h"

namespace standin {
namespace {

Event& event_at(Handle handle) {
  require_initialized();
  Event& event = *machine().events.at(handle);
  usable(*event.context);
  return event;
}

// An event that the host may look at: one recorded in a capture stands for no queued work.
Event& uncaptured_event_at(Handle handle) {
  Event& event = event_at(handle);
  if (const auto capture = event.capture.lock()) capture->invalidated = true;
  require(!event.frontier, Error::kCapturedEvent, "the event was last recorded in a capture");
  return event;
}

}  // namespace

Handle create_event(bool timed) {
  const auto event = std::make_shared<Event>();
  event->context = &current_context();
  event->timed = timed;
  return machine().events.add(event);
}

void destroy_event(Handle handle) {
  current_context();
  event_at(handle);
  machine().events.remove(handle);
}

void record_event(Handle handle, Handle stream_handle) {
  const StreamPtr stream = stream_at(stream_handle);
  Event& event = event_at(handle);
  require(event.context == stream->context, Error::kInvalidHandle,
          "the event and the stream belong to different contexts");
  Event recorded;
  recorded.context = event.context;
  recorded.timed = event.timed;
  if (stream->capture) {
    require_valid(*stream->capture);
    recorded.capture = stream->capture;
    recorded.frontier = stream->frontier;
  } else {
    recorded.microseconds = std::make_shared<double>();
    Work stamp;
    stamp.run = [time = recorded.microseconds, on = stream.get()] {
      *time = on->clock_microseconds;
    };
    submit(stream, std::move(stamp));
    recorded.point = tail(stream);
  }
  event = std::move(recorded);
}

void wait_for_event(Handle stream_handle, Handle handle) {
  const StreamPtr stream = stream_at(stream_handle);
  const Event& event = event_at(handle);
  if (event.frontier) return join_capture(stream, event);
  if (!event.point.stream) return;
  forbid_in_capture(*stream, Error::kCaptureIsolation,
                    "a stream in capture cannot wait for an event from outside the capture");
  Work barrier;
  barrier.after.push_back(event.point);
  submit(stream, std::move(barrier));
}

Error query_event(Handle handle) {
  Event& event = uncaptured_event_at(handle);
  const bool done = event.polled ? advance(event.point) : reached(event.point);
  event.polled = true;
  return done ? Error::kNone : Error::kNotReady;
}

void synchronize_event(Handle handle) {
  current_context();
  wait(uncaptured_event_at(handle).point);
}

float elapsed_milliseconds(Handle start_handle, Handle end_handle) {
  current_context();
  const Event& start = uncaptured_event_at(start_handle);
  const Event& end = uncaptured_event_at(end_handle);
  require(start.context == end.context, Error::kInvalidHandle, "the events' contexts differ");
  require(start.timed && end.timed, Error::kInvalidHandle, "an event has timing disabled");
  require(start.microseconds && end.microseconds, Error::kInvalidHandle,
          "an event was never recorded");
  require(reached(start.point) && reached(end.point), Error::kNotReady,
          "an event has not completed");
  return static_cast<float>((*end.microseconds - *start.microseconds) / 1000);
}

}  // namespace standin
