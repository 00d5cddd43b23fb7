// Copies and fills: the only work that the stand-in really does.
#pragma once

#include "core/machine.h"

namespace standin {

// Pageable memory is read before this returns. A copy into it, or from host memory to host
// memory, is also waited for.
void copy_async(uint64_t to, uint64_t from, uint64_t bytes, Handle stream);
// On the legacy stream. A copy within device memory still does not wait.
void copy(uint64_t to, uint64_t from, uint64_t bytes);
void copy_between_contexts(uint64_t to, Handle to_context, uint64_t from, Handle from_context,
                           uint64_t bytes, Handle stream);

struct Fill {
  uint64_t address;
  uint32_t value;
  uint64_t element_bytes;
  uint64_t width;  // In elements.
  uint64_t height = 1;
  uint64_t pitch = 0;  // In bytes.
};

void fill_async(const Fill& fill, Handle stream);

}  // namespace standin
