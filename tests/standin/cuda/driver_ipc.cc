// Memory shared between processes. Each has its own simulated machine, so a mapping is memory of
// the right size with none of the exporter's bytes.
#include <unistd.h>

#include <cstring>

#include "core/context.h"
#include "core/memory.h"
#include "cuda/common.h"

using namespace standin;
using namespace standin::cuda;

namespace {

struct Export {
  static constexpr uint64_t kMagic = 0x1bc0'57a9'd190'0001;
  uint64_t magic;
  pid_t process;
  uint64_t bytes;
};

}  // namespace

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return driver_call(__func__, [&] {
    current_context();
    const auto allocation = locate(address, 1);
    require(allocation && allocation->kind == MemoryKind::kDevice && allocation->address == address,
            "the address is not the start of an allocation from cuMemAlloc");
    const Export exported{Export::kMagic, getpid(), allocation->bytes};
    deref(handle) = {};
    std::memcpy(handle->reserved, &exported, sizeof exported);
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return driver_call(__func__, [&] {
    Export exported;
    std::memcpy(&exported, handle.reserved, sizeof exported);
    require(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, "there is only one valid flag");
    require(exported.magic == Export::kMagic, Error::kInvalidHandle, "this is no IPC handle");
    require(exported.process != getpid(), Error::kInvalidContext,
            "a process cannot open its own handle");
    give(address, [&] { return allocate(MemoryKind::kImported, exported.bytes); });
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return driver_call(__func__, [&] {
    current_context();
    free_borrowed(address, MemoryKind::kImported);
  });
}
