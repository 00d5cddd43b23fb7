// Finds the kernels in a module. Like the driver, this trusts the sizes that an image states.
#include <elf.h>

#include <cstring>
#include <string_view>

#include "core/config.h"
#include "cuda/common.h"

namespace standin::cuda {
namespace {

constexpr uint32_t kFatBinaryMagic = 0xba55ed50;
constexpr uint32_t kWrapperMagic = 0x466243b1;
constexpr size_t npos = std::string_view::npos;

template <class T>
T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// The size of a declaration such as ".param .u64 x" or ".param .align 8 .b8 x[24]".
uint32_t ptx_parameter_size(std::string_view declaration) {
  const auto number_at = [&](size_t at) { return std::strtoul(&declaration[at], nullptr, 10); };
  const size_t bracket = declaration.find('[');
  const uint32_t count = bracket == npos ? 1 : number_at(bracket + 1);
  for (const char* type : {".b", ".u", ".s", ".f"}) {
    const size_t at = declaration.find(type);
    if (at != npos && at + 2 < declaration.size() && number_at(at + 2) != 0) {
      return count * number_at(at + 2) / 8;
    }
  }
  return 0;
}

void read_ptx(std::string_view ptx, Image& image) {
  require(ptx.find(".version") != npos, Error::kInvalidImage, "this is not GPU code");
  constexpr std::string_view kEntry = ".entry ";
  for (size_t at = ptx.find(kEntry); at != npos; at = ptx.find(kEntry, at + 1)) {
    std::string_view header = ptx.substr(at + kEntry.size());
    header = header.substr(0, header.find_first_of("){"));
    auto& sizes = image.kernels[std::string(header.substr(0, header.find_first_of("( \t\r\n")))];
    sizes.clear();
    for (size_t p = header.find(".param"); p != npos; p = header.find(".param", p + 1)) {
      sizes.push_back(ptx_parameter_size(header.substr(p, header.find(',', p) - p)));
    }
  }
}

// A kernel's section is a list of (format, attribute, size or value) records.
std::vector<uint32_t> cubin_parameter_sizes(const char* at, const char* end) {
  constexpr char kFormatWithPayload = 4;
  constexpr char kParameterAttribute = 0x17;
  std::vector<uint32_t> sizes;
  while (at < end) {
    const bool has_payload = at[0] == kFormatWithPayload;
    if (has_payload && at[1] == kParameterAttribute) {
      const size_t ordinal = load<uint16_t>(at + 8);
      if (sizes.size() <= ordinal) sizes.resize(ordinal + 1);
      sizes[ordinal] = load<uint32_t>(at + 12) >> 18;
    }
    at += 4 + (has_payload ? load<uint16_t>(at + 2) : 0);
  }
  return sizes;
}

void read_variables(const char* elf, const Elf64_Shdr& table, const char* names, Image& image) {
  constexpr int kCudaObject = STT_LOPROC;
  for (uint64_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
    const auto symbol = load<Elf64_Sym>(elf + table.sh_offset + at);
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if ((type == STT_OBJECT || type == kCudaObject) && symbol.st_size != 0) {
      image.variables[names + symbol.st_name] = symbol.st_size;
    }
  }
}

void read_cubin(const char* elf, Image& image) {
  const auto header = load<Elf64_Ehdr>(elf);
  require(header.e_machine == EM_CUDA, Error::kInvalidImage, "this ELF file is not GPU code");
  const auto section_at = [&](size_t index) {
    return load<Elf64_Shdr>(elf + header.e_shoff + index * header.e_shentsize);
  };
  const char* names = elf + section_at(header.e_shstrndx).sh_offset;
  constexpr std::string_view kPrefix = ".nv.info.";
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr section = section_at(index);
    const std::string_view name = names + section.sh_name;
    if (section.sh_type == SHT_SYMTAB) {
      read_variables(elf, section, elf + section_at(section.sh_link).sh_offset, image);
    }
    if (name.substr(0, kPrefix.size()) != kPrefix) continue;
    const char* records = elf + section.sh_offset;
    image.kernels[std::string(name.substr(kPrefix.size()))] =
        cubin_parameter_sizes(records, records + section.sh_size);
  }
}

struct FatBinaryHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t payload_bytes;
};

struct FatBinaryEntry {
  static constexpr uint16_t kPtx = 1;
  static constexpr uint16_t kCubin = 2;
  static constexpr uint64_t kCompressed = 0x2000 | 0x8000;

  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t unread[3];
  int32_t architecture;
  uint64_t name;
  uint64_t flags;

  bool runs_on(int device) const {
    return architecture <= device &&
           (kind == kPtx || (kind == kCubin && architecture / 10 == device / 10));
  }
};

void read_fat_binary(const char* at, Image& image) {
  const auto header = load<FatBinaryHeader>(at);
  at += header.header_bytes;
  bool runs = false;
  image.opaque = true;
  for (const char* end = at + header.payload_bytes; at < end;) {
    const auto entry = load<FatBinaryEntry>(at);
    require(entry.header_bytes >= sizeof entry, Error::kInvalidImage, "the fat binary is damaged");
    const char* payload = at + entry.header_bytes;
    at = payload + entry.payload_bytes;
    runs |= entry.runs_on(config().architecture);
    if ((entry.flags & FatBinaryEntry::kCompressed) != 0 || !image.opaque) continue;
    if (entry.kind == FatBinaryEntry::kCubin) read_cubin(payload, image);
    if (entry.kind == FatBinaryEntry::kPtx) read_ptx({payload, entry.payload_bytes}, image);
    image.opaque = entry.kind != FatBinaryEntry::kCubin && entry.kind != FatBinaryEntry::kPtx;
  }
  require(runs, Error::kNoBinaryForGpu, "the fat binary has no code for this architecture");
}

// Stops at a NUL, so it is safe on text shorter than the magic number.
bool starts_with(const char* bytes, uint32_t magic) {
  return std::strncmp(bytes, reinterpret_cast<const char*>(&magic), sizeof magic) == 0;
}

}  // namespace

Image read_image(const void* code) {
  require(code != nullptr, "the image is null");
  const auto* bytes = static_cast<const char*>(code);
  if (starts_with(bytes, kWrapperMagic)) bytes = load<const char*>(bytes + 8);
  Image image;
  if (starts_with(bytes, kFatBinaryMagic)) {
    read_fat_binary(bytes, image);
  } else if (std::strncmp(bytes, ELFMAG, SELFMAG) == 0) {
    read_cubin(bytes, image);
  } else {
    read_ptx(bytes, image);
  }
  return image;
}

}  // namespace standin::cuda
