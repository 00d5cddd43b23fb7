#include "core/context.h"

#include <atomic>

#include "core/config.h"
#include "core/memory.h"
#include "core/stream.h"

namespace standin {
namespace {

// A plain array, so that it outlives the destructors of other thread-locals.
struct ContextStack {
  static constexpr int kCapacity = 64;
  Handle handles[kCapacity];
  int depth;
};

thread_local ContextStack stack;
std::atomic<bool> initialized;

Context& known_context(Handle handle) {
  require_initialized();
  const auto found = machine().contexts.find(handle);
  require(found != machine().contexts.end(), Error::kInvalidContext, "there is no such context");
  return found->second;
}

void activate(Context& context) {
  context.active = true;
  context.legacy = add_stream(context, true);
  context.legacy->handle = kLegacyStream;
}

void abandon_work(Context& context) {
  for (const auto& stream : context.streams) {
    stream->completed = stream->submitted();
    stream->queue.clear();
  }
  machine().unblocked.notify_all();
}

// A context takes all that was made in it along.
void deactivate(Context& context) {
  Machine& all = machine();
  for (const auto& stream : context.streams) {
    if (!advance(tail(stream))) violation("the context still has work that cannot finish");
    all.captures.erase(stream->capture);
    stream->capture = nullptr;
  }
  abandon_work(context);
  const auto owned = [&](const auto& object) { return object.context == &context; };
  all.streams.remove_if(owned);
  all.events.remove_if(owned);
  all.graphs.remove_if(owned);
  all.graph_execs.remove_if(owned);
  all.modules.remove_if(owned);
  all.functions.remove_if([&](const Function& f) { return !all.modules.contains(f.module); });
  free_all(context);
  for (auto& [handle, other] : all.contexts) other.peers.erase(&context);
  context = Context{context.handle, context.device};
}

}  // namespace

void initialize() {
  const auto result = static_cast<Error>(config().init_result);
  require(result == Error::kNone, result, "GPUBRIDGE_STANDIN_INIT_RESULT is set");
  require(config().devices > 0, Error::kNoDevice, "GPUBRIDGE_STANDIN_DEVICES is zero");
  initialized = true;
}

void require_initialized() {
  require(initialized, Error::kNotInitialized, "the driver is not initialised");
}

Device& device_at(int ordinal) {
  require_initialized();
  require(ordinal >= 0 && ordinal < config().devices, Error::kInvalidDevice,
          "there is no such device");
  return machine().devices[ordinal];
}

bool can_access_peer(int ordinal, int peer) {
  return &device_at(ordinal) != &device_at(peer) && config().peer_access;
}

Context& usable(Context& context) {
  require(context.active, Error::kContextDestroyed, "the context is destroyed or not retained");
  require(context.device->fault == Error::kNone, context.device->fault, "the device has faulted");
  return context;
}

Context& context_at(Handle handle) { return usable(known_context(handle)); }

Context& current_context() {
  require(current_handle() != 0, Error::kInvalidContext, "no context is current");
  return context_at(current_handle());
}

void require_current(const Context& context) {
  require(&current_context() == &context, Error::kInvalidHandle,
          "the handle belongs to a context that is not current");
}

Handle current_handle() {
  require_initialized();
  return stack.depth == 0 ? 0 : stack.handles[stack.depth - 1];
}

void set_current(Handle handle) {
  if (handle != 0) known_context(handle);
  if (current_handle() != 0) pop_current();
  if (handle != 0) push_current(handle);
}

void push_current(Handle handle) {
  known_context(handle);
  require(stack.depth < ContextStack::kCapacity, "contexts are pushed and never popped");
  stack.handles[stack.depth++] = handle;
}

Handle pop_current() {
  require(current_handle() != 0, Error::kInvalidContext, "no context is current");
  return stack.handles[--stack.depth];
}

Handle retain_primary(int ordinal) {
  Device& device = device_at(ordinal);
  require(device.fault == Error::kNone, device.fault, "the device has faulted");
  if (device.primary_retains++ == 0) activate(*device.primary);
  return device.primary->handle;
}

void release_primary(int ordinal) {
  Device& device = device_at(ordinal);
  if (device.primary_retains == 0) {
    violation("the primary context is released more often than it was retained");
    throw Rejection{Error::kInvalidContext, "the primary context is not retained"};
  }
  if (--device.primary_retains == 0) deactivate(*device.primary);
}

Handle create_context(int ordinal) {
  Device& device = device_at(ordinal);
  const Handle handle = new_handle();
  activate(machine().contexts.emplace(handle, Context{handle, &device}).first->second);
  push_current(handle);
  return handle;
}

void destroy_context(Handle handle) {
  Context& context = known_context(handle);
  if (!context.active || context.device->primary == &context) {
    violation("context " + hex(handle) + " is a primary context, or already destroyed");
    throw Rejection{Error::kInvalidContext, "only a live, created context can be destroyed"};
  }
  deactivate(context);
  if (current_handle() == handle) pop_current();
}

void enable_peer_access(Handle peer) {
  Context& context = current_context();
  const Context& other = context_at(peer);
  require(can_access_peer(context.device->ordinal, other.device->ordinal),
          Error::kPeerAccessUnsupported, "these devices are not peers");
  require(context.peers.insert(&other).second, Error::kPeerAccessAlreadyEnabled,
          "peer access is already enabled");
}

void raise_fault(Device& device, Error error) {
  if (device.fault == Error::kNone) device.fault = error;
  for (auto& [handle, context] : machine().contexts) {
    if (context.device == &device) abandon_work(context);
  }
}

}  // namespace standin
