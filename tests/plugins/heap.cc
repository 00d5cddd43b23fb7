// Counts the allocations of all C++ in the process, loaded libraries included.
#include <cstdint>
#include <cstdlib>
#include <new>

static thread_local uint64_t allocations;

extern "C" uint64_t cpp_heap_allocations() { return allocations; }

void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes ? bytes : 1)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
