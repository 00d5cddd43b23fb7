// The bytes behind an allocation. Fresh storage holds garbage.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

namespace standin {

// The byte at offset i is pattern[i % 4].
using Pattern = std::array<uint8_t, 4>;

// A page that holds one repeated pattern takes no memory, so huge buffers cost only what is
// written to them piecemeal.
class Storage {
 public:
  // Contiguous storage is one page that always has its bytes: the host reads them directly.
  Storage(uint64_t bytes, bool contiguous);

  uint8_t* contiguous_bytes() { return materialize(0); }

  void read(uint64_t offset, uint8_t* to, uint64_t bytes) const;
  void write(uint64_t offset, const uint8_t* from, uint64_t bytes);
  void fill(uint64_t offset, Pattern pattern, uint64_t bytes);
  void copy_from(const Storage& source, uint64_t source_offset, uint64_t offset, uint64_t bytes);

 private:
  // Page-aligned, as pinned memory is.
  struct Free {
    void operator()(uint8_t* bytes) const { ::operator delete(bytes, kAlignment); }
  };
  static constexpr std::align_val_t kAlignment{4096};
  using Bytes = std::unique_ptr<uint8_t, Free>;

  struct Page {
    Pattern pattern{0xde, 0xc0, 0xad, 0xfb};
    Bytes bytes;
  };

  // Calls visit(page index, offset in the page, bytes before this piece, bytes in this piece).
  template <class Visit>
  void for_each_piece(uint64_t offset, uint64_t bytes, Visit visit) const;
  uint64_t page_size(uint64_t index) const;
  uint8_t* materialize(uint64_t index);

  uint64_t size_;
  bool contiguous_;
  uint64_t page_bytes_;
  std::vector<Page> pages_;
};

}  // namespace standin
