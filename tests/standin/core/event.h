// Events, timed by each stream's simulated clock.
#pragma once

#include "core/machine.h"

namespace standin {

Handle create_event(bool timed);
void destroy_event(Handle handle);
void record_event(Handle handle, Handle stream);
void wait_for_event(Handle stream, Handle handle);
// Says "not ready" the first time that it finds work unfinished, and runs that work the next.
Error query_event(Handle handle);
void synchronize_event(Handle handle);
float elapsed_milliseconds(Handle start, Handle end);

}  // namespace standin
