// What the CUDA libraries share. It lives in libcuda.so.1.
#pragma once

#include <cuda.h>

#include "core/calls.h"
#include "core/machine.h"

namespace standin::cuda {

struct ErrorText {
  int code;
  const char* driver_name;  // Null if only the runtime has this code.
  const char* runtime_name;
  const char* description;
};

// Null for an unknown code.
const ErrorText* error_text(int code);

// The driver and the runtime number their attributes alike.
int device_attribute(int attribute, int ordinal);
void set_function_attribute(Function& function, int attribute, int value);

// Reads a fat binary, a cubin or PTX. Rejects code that the simulated device could not run.
Image read_image(const void* code);

template <Entry kEntry = Entry::kLocked, class Body>
CUresult driver_call(const char* name, Body body) {
  return enter<kEntry>(name, [](Error error) { return static_cast<CUresult>(error); }, body);
}

}  // namespace standin::cuda
