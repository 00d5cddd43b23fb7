#include "core/kernel.h"

#include <algorithm>
#include <cstring>

#include "core/context.h"
#include "core/memory.h"
#include "core/stream.h"

namespace standin {
namespace {

constexpr double kKernelMicroseconds = 5;

bool within(const Dimensions& size, const Dimensions& limit) {
  return std::equal(size.begin(), size.end(), limit.begin(),
                    [](uint32_t extent, uint32_t most) { return extent >= 1 && extent <= most; });
}

const std::shared_ptr<Module>& current_module_at(Handle handle) {
  current_context();
  const std::shared_ptr<Module>& module = machine().modules.at(handle);
  require_current(*module->context);
  return module;
}

// Logs the first eight bytes of each argument, and takes any that is a GPU address as a pointer.
void read_arguments(const Function& function, void** arguments, Record& record, Work& work) {
  for (size_t i = 0; i < function.parameter_sizes.size(); ++i) {
    require(arguments != nullptr && arguments[i] != nullptr, "an argument is missing");
    const size_t size = function.parameter_sizes[i];
    uint64_t value = 0;
    std::memcpy(&value, arguments[i], std::min(size, sizeof value));
    record.arguments.push_back(value);
    if (size == sizeof value && is_gpu_address(value)) {
      use_from_device(work, current_context(), value, 0,
                      "argument " + std::to_string(i) + " of " + function.name);
    }
  }
}

}  // namespace

Handle load_module(Image image) {
  return machine().modules.add(
      std::make_shared<Module>(Module{&current_context(), std::move(image)}));
}

void unload_module(Handle handle) {
  const std::shared_ptr<Module>& module = current_module_at(handle);
  if (module.use_count() > 1) {
    violation("module " + hex(handle) + " is unloaded while queued work or a live graph needs it");
  }
  for (const auto& [name, function] : module->functions) machine().functions.remove(function);
  for (const auto& [name, address] : module->variables) {
    free_borrowed(address, MemoryKind::kVariable);
  }
  machine().modules.remove(handle);
}

Function describe_function(const Image& image, const std::string& name) {
  const auto found = image.kernels.find(name);
  if (found != image.kernels.end()) return {name, found->second};
  require(image.opaque, Error::kNotFound, "the module has no kernel of that name");
  return {name, {}};
}

Handle find_function(Handle handle, const std::string& name) {
  Module& module = *current_module_at(handle);
  if (module.functions.count(name) == 0) {
    const auto function = std::make_shared<Function>(describe_function(module.image, name));
    function->module = handle;
    module.functions[name] = machine().functions.add(function);
  }
  return module.functions[name];
}

std::pair<uint64_t, uint64_t> find_variable(Handle handle, const std::string& name) {
  Module& module = *current_module_at(handle);
  const auto found = module.image.variables.find(name);
  require(found != module.image.variables.end(), Error::kNotFound,
          "the module has no variable of that name");
  if (module.variables.count(name) == 0) {
    module.variables.emplace(name, allocate(MemoryKind::kVariable, found->second));
  }
  return {module.variables[name], found->second};
}

Function& function_at(Handle handle) {
  current_context();
  Function& function = *machine().functions.at(handle);
  current_module_at(function.module);
  return function;
}

void allow_shared_bytes(Function& function, int bytes) {
  require(bytes >= 0 && static_cast<uint64_t>(bytes) <= kMaxSharedBytes,
          "the device has less shared memory than that");
  function.max_shared_bytes = bytes;
}

void launch_kernel(const Function& function, const Launch& launch) {
  const StreamPtr stream = current_stream_at(launch.stream);
  const Dimensions& block = launch.block;
  require(within(launch.grid, kMaxGrid), "the grid is empty or too large");
  require(within(block, kMaxBlock) && block[0] * block[1] * block[2] <= kMaxThreadsPerBlock,
          "the block is empty or too large");
  require(launch.shared_bytes <= function.max_shared_bytes,
          "the dynamic shared memory exceeds the function's limit");

  const auto record = std::make_shared<Record>();
  record->kernel = function.name;
  record->work.kind = StandinKind::kKernel;
  std::copy(launch.grid.begin(), launch.grid.end(), record->work.grid);
  std::copy(block.begin(), block.end(), record->work.block);
  record->work.shared_bytes = launch.shared_bytes;

  Work work;
  read_arguments(function, launch.arguments, *record, work);
  if (function.module != 0) work.needs.push_back(machine().modules.at(function.module));
  work.record = record;
  work.microseconds = kKernelMicroseconds;
  submit(stream, std::move(work));
}

}  // namespace standin
