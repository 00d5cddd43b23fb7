// HIP's modules, and the kernels and variables that a program registers.
#include "core/kernel.h"

#include "core/memory.h"
#include "core/transfer.h"
#include "hip/common.h"

using namespace standin;
using namespace standin::hip;

namespace {

// One translation unit's device code, read on first use.
struct Binary {
  const void* bundle;
  std::optional<Image> image;
};

// A kernel or a variable.
struct Symbol {
  Binary* binary;
  std::string name;
  std::map<Handle, uint64_t> address_by_context;
};

// By the host's stub or shadow of each. Never destroyed, since threads may outlive `main`.
std::map<const void*, Symbol>& symbols() {
  static auto* const all = new std::map<const void*, Symbol>;
  return *all;
}

void add_symbol(Binary* binary, const void* key, const char* name) {
  const std::lock_guard lock(machine_mutex());
  if (!symbols().emplace(key, Symbol{binary, name, {}}).second) {
    violation(std::string(name) + " is registered twice, so one file's copy cannot be reached");
  }
}

Symbol& symbol_for(const void* key, hipError_t otherwise) {
  const auto found = symbols().find(key);
  require(found != symbols().end(), Error{otherwise}, "the symbol is not registered");
  Binary& binary = *found->second.binary;
  if (!binary.image) binary.image = read_image(binary.bundle);
  return found->second;
}

Function function_for(const void* stub) {
  const Symbol& symbol = symbol_for(stub, hipErrorInvalidDeviceFunction);
  return describe_function(*symbol.binary->image, symbol.name);
}

uint64_t address_of(const void* shadow) {
  auto& [binary, name, addresses] = symbol_for(shadow, hipErrorInvalidSymbol);
  require(binary->image->variables.count(name) != 0, Error{hipErrorInvalidSymbol},
          "the device code does not export the variable");
  const Handle context = current_context().handle;
  if (addresses.count(context) == 0) {
    addresses.emplace(context, allocate(MemoryKind::kVariable, binary->image->variables[name]));
  }
  return addresses[context];
}

void launch(Function function, dim3 grid, dim3 block, size_t shared_bytes, hipStream_t stream,
            void** arguments) {
  require(uint64_t{grid.x} * block.x >> 32 == 0, Error{hipErrorInvalidConfiguration},
          "an axis has 2^32 threads or more");
  function.max_shared_bytes = kSharedBytes;
  launch_kernel(function, {{grid.x, grid.y, grid.z},
                           {block.x, block.y, block.z},
                           shared_bytes,
                           raw(stream),
                           arguments});
}

}  // namespace

extern "C" {

Binary* __hipRegisterFatBinary(const void* wrapper) {
  struct Wrapper {
    uint32_t magic, version;
    const void* bundle;
  };
  return new Binary{static_cast<const Wrapper*>(wrapper)->bundle, {}};
}

void __hipUnregisterFatBinary(Binary* binary) {
  const std::lock_guard lock(machine_mutex());
  for (auto each = symbols().begin(); each != symbols().end();) {
    each = each->second.binary == binary ? symbols().erase(each) : std::next(each);
  }
  delete binary;
}

void __hipRegisterFunction(Binary* binary, const void* stub, char*, const char* name, unsigned,
                           void*, void*, void*, void*, int*) {
  add_symbol(binary, stub, name);
}

void __hipRegisterVar(Binary* binary, void* shadow, char* name, char*, int, size_t, int, int) {
  add_symbol(binary, shadow, name);
}

}  // extern "C"

hipError_t hipLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                           size_t shared_bytes, hipStream_t stream) {
  return hip_call<Entry::kDiscardable>(
      __func__, [&] { launch(function_for(stub), grid, block, shared_bytes, stream, arguments); });
}

hipError_t hipFuncGetAttributes(hipFuncAttributes* attributes, const void* stub) {
  return hip_call(__func__, [&] {
    function_for(stub);
    deref(attributes) = {};
  });
}

hipError_t hipGetSymbolAddress(void** address, const void* shadow) {
  return hip_call(__func__, [&] { give(address, [&] { return address_of(shadow); }); });
}

hipError_t hipMemcpyToSymbolAsync(const void* shadow, const void* from, size_t bytes, size_t offset,
                                  hipMemcpyKind kind, hipStream_t stream) {
  return hip_call(__func__, [&] {
    require(kind == hipMemcpyHostToDevice, Error::kNotSupported, "that kind is not modelled");
    copy_async(address_of(shadow) + offset, raw(from), bytes, raw(stream));
  });
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* bundle) {
  return hip_call(__func__, [&] { give(module, [&] { return load_module(read_image(bundle)); }); });
}

hipError_t hipModuleUnload(hipModule_t module) {
  return hip_call(__func__, [&] { unload_module(raw(module)); });
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return hip_call(__func__,
                  [&] { give(function, [&] { return find_function(raw(module), name); }); });
}

hipError_t hipModuleGetGlobal(void** address, size_t* bytes, hipModule_t module, const char* name) {
  return hip_call(__func__, [&] {
    const auto variable = find_variable(raw(module), name);
    give(address, [&] { return variable.first; });
    deref(bytes) = variable.second;
  });
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t stream,
                                 void** arguments, void** extra) {
  return hip_call<Entry::kDiscardable>(__func__, [&] {
    require(extra == nullptr, Error::kNotSupported, "packed arguments are not modelled");
    launch(function_at(raw(function)), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
           shared_bytes, stream, arguments);
  });
}
