#pragma once

#include "core/dynamic_library.h"

namespace gpubridge::openshmem {

// Call this before the library is initialised.
//
// Open MPI makes all writable memory below the symbol `_end` symmetric, meaning the program's
// static data. A program exports `_end` only if it is linked with the library. Otherwise the
// library finds its own, takes in threads' stacks and malloc's arenas too, and crashes when two PEs
// have different numbers of them. We have no symmetric statics, so we give it an `_end` of 0.
void share_no_static_data(const core::DynamicLibrary& library);

}  // namespace gpubridge::openshmem
