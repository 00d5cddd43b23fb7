// libmori_shmem.so: enough of MORI's host API to see how it is called. It connects nothing, so no
// PE but the caller is mapped. Where MORI would end the process, this notes a violation.
#include <mori/application/bootstrap/socket_bootstrap.hpp>
#include <mori/shmem/shmem_api.hpp>

#include "core/memory.h"
#include "hip/common.h"

using namespace standin;

namespace {

bool is_running = false;
void* heap = nullptr;

template <class Body>
int while_running(const char* name, Body body) {
  return hip::hip_call(name, [&] {
    if (!is_running) violation("MORI is not running");
    body();
  });
}

}  // namespace

namespace mori::application {

UniqueId SocketBootstrapNetwork::GenerateUniqueId(const std::string&, int) { return {}; }

}  // namespace mori::application

namespace mori::shmem {

bool ShmemIsInitialized() { return is_running; }

int ShmemGetUniqueId(mori_shmem_uniqueid_t* id) {
  id->fill(7);
  return 0;
}

int ShmemInitAttr(unsigned flags, mori_shmem_init_attr_t* attributes) {
  return hip::hip_call(__func__, [&] {
    require(flags == MORI_SHMEM_INIT_WITH_UNIQUEID, "only ids are modelled");
    require(attributes->uid.back() == 7, "this is not PE 0's id");
    require(attributes->rank < attributes->nranks, "there is no such rank");
    is_running = true;
  });
}

int ShmemFinalize() {
  const int status = while_running(__func__, [] { is_running = false; });
  return status ? status : hipFree(heap);
}

void* ShmemMalloc(size_t bytes) {
  while_running(__func__, [] {});
  return hipMalloc(&heap, bytes) == hipSuccess ? heap : nullptr;
}

uint64_t ShmemPtrP2p(uint64_t address, int own, int pe) { return own == pe ? address : 0; }

void ShmemBarrierAll() {
  while_running(__func__, [] {});
}

int CopyGpuStatesToSymbol(void* state) {
  return while_running(__func__, [&] {
    if (!is_device_address(raw(state)) || !locate(raw(state), 1)) violation("no such variable");
  });
}

}  // namespace mori::shmem
