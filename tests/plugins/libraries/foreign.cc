// A library that must be refused before any of it runs. It claims ABI_VERSION, if that is defined.
#include <gpubridge/abi.h>

#include <cstdlib>

#ifdef ABI_VERSION
extern "C" const uint32_t gpubridge_abi_version[2] = {ABI_VERSION};
#endif

__attribute__((constructor)) static void never() { std::abort(); }
