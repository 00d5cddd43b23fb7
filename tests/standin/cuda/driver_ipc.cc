// Memory shared between processes.
#include "cuda/common.h"

using namespace standin;
using namespace standin::cuda;

namespace {

CUresult not_modelled(const char* name) {
  return driver_call(name, [] { require(false, Error::kNotSupported, "IPC is not modelled"); });
}

}  // namespace

CUresult cuIpcGetMemHandle(CUipcMemHandle*, CUdeviceptr) { return not_modelled(__func__); }
CUresult cuIpcOpenMemHandle(CUdeviceptr*, CUipcMemHandle, unsigned) {
  return not_modelled(__func__);
}
CUresult cuIpcCloseMemHandle(CUdeviceptr) { return not_modelled(__func__); }
