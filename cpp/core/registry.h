// Platforms, math plugins, vendor libraries and ops add themselves here from static initialisers.
#pragma once

#include "core/plugins.h"

namespace gpubridge::core {

// Defined by the bridge, in bridge/src/ffi.rs.
struct LoadedLibrary;
struct RegistryKey;

using PluginFactory = std::unique_ptr<Plugin> (*)(const Executor& executor);
// Opens the library, or throws why it cannot.
using LibraryProbe = LoadedLibrary (*)();

// Each returns true, to initialise a static with.
bool register_platform(const char* name, const Platform* platform);
bool register_plugin(const char* platform, const char* kind, PluginFactory factory);
bool register_library(const char* platform, const char* name, LibraryProbe probe);

template <class Implementation>
std::unique_ptr<Plugin> make_plugin(const Executor& executor) {
  return std::make_unique<Implementation>(executor);
}

rust::Vec<RegistryKey> platforms();
rust::Vec<RegistryKey> plugins();
rust::Vec<RegistryKey> libraries();
// The addresses of the `gpubridge_plugin`s that are linked in.
rust::Vec<size_t> linked_ops();

const Platform* find_platform(rust::Str name);
LoadedLibrary probe_library(rust::Str platform, rust::Str name);
std::unique_ptr<Blas> create_blas(rust::Str platform, const Executor& executor);
std::unique_ptr<HandlePool> create_handle_pool(rust::Str platform, rust::Str library,
                                               const Executor& executor);

}  // namespace gpubridge::core
