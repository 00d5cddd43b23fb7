#include "openshmem/static_data.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace gpubridge::openshmem {
namespace {

Elf64_Xword dynamic_entry(const link_map& map, Elf64_Sxword tag) {
  const Elf64_Dyn* entry = map.l_ld;
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
  return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

// Where the loader has written the address of a variable that the library uses, if it does.
void** slot_of(const link_map& map, const char* variable) {
  const auto* names = reinterpret_cast<const char*>(dynamic_entry(map, DT_STRTAB));
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(dynamic_entry(map, DT_SYMTAB));
  const auto* relocations = reinterpret_cast<const Elf64_Rela*>(dynamic_entry(map, DT_RELA));
  const size_t count = dynamic_entry(map, DT_RELASZ) / sizeof(Elf64_Rela);
  for (size_t i = 0; i < count; ++i) {
    if (std::strcmp(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name, variable) == 0) {
      return reinterpret_cast<void**>(map.l_addr + relocations[i].r_offset);
    }
  }
  return nullptr;
}

const link_map* owner_of(const void* address) {
  Dl_info info;
  void* map = nullptr;
  dladdr1(address, &info, &map, RTLD_DL_LINKMAP);
  return static_cast<const link_map*>(map);
}

}  // namespace

void share_no_static_data(const core::DynamicLibrary& library) {
  const link_map* map = owner_of(library.symbol("shmem_init"));
  void** slot = slot_of(*map, "_end");
  // The program's own is left alone. The first of all loaded objects is the program.
  const link_map* definer = slot ? owner_of(static_cast<char*>(*slot) - 1) : nullptr;
  if (!definer || !definer->l_prev) return;
  const size_t page = sysconf(_SC_PAGESIZE);
  void* start = reinterpret_cast<void*>(reinterpret_cast<size_t>(slot) / page * page);
  if (mprotect(start, page, PROT_READ | PROT_WRITE) != 0) {
    throw Error(GPUBRIDGE_UNAVAILABLE,
                library.path() + " needs the program's `_end`; link with -rdynamic");
  }
  *slot = nullptr;
}

}  // namespace gpubridge::openshmem
