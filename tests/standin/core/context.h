// Devices, contexts and each thread's stack of current contexts.
#pragma once

#include "core/machine.h"

namespace standin {

void initialize();
void require_initialized();
Device& device_at(int ordinal);
bool can_access_peer(int ordinal, int peer);

// Each of these rejects a context that is destroyed or whose device has faulted.
Context& usable(Context& context);
Context& context_at(Handle handle);
Context& current_context();
void require_current(const Context& context);

// Needs no lock.
Handle current_handle();
void set_current(Handle handle);
void push_current(Handle handle);
Handle pop_current();

Handle retain_primary(int ordinal);
void release_primary(int ordinal);
Handle create_context(int ordinal);
void destroy_context(Handle handle);
void enable_peer_access(Handle peer);

// Abandons the device's queued work and fails every wait and later call with `error`.
void raise_fault(Device& device, Error error);

}  // namespace standin
