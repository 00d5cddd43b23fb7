// Calls into plugins' code.
#pragma once

#include <unistd.h>

#include "core/executor.h"

namespace gpubridge::core {

// These three run with the device current.

inline void invoke_plugin(const Executor& executor, const gpubridge_plugin& plugin,
                          gpubridge_call* call, size_t instance, const gpubridge_value* values) {
  const Activation activation(executor);
  plugin.invoke(call, reinterpret_cast<void*>(instance), values);
}

inline size_t create_instance(const Executor& executor, const gpubridge_plugin& plugin,
                              gpubridge_call* call, const gpubridge_attribute* attributes,
                              size_t count) {
  const Activation activation(executor);
  return reinterpret_cast<size_t>(plugin.create(call, attributes, count));
}

inline void destroy_instance(const Executor& executor, const gpubridge_plugin& plugin,
                             size_t instance) {
  const Activation activation(executor);
  plugin.destroy(reinterpret_cast<void*>(instance));
}

// Runs one entry of a shared object's init array, where the bridge can catch what it throws.
inline void run_initializer(size_t function) {
  char* no_arguments[] = {nullptr};
  try {
    reinterpret_cast<void (*)(int, char**, char**)>(function)(0, no_arguments, environ);
  } catch (const std::string& text) {
    throw Error(GPUBRIDGE_PLUGIN, text);
  } catch (const char* text) {
    throw Error(GPUBRIDGE_PLUGIN, text ? text : "");
  }
}

}  // namespace gpubridge::core
