#include "core/storage.h"

#include <algorithm>
#include <cstring>

namespace standin {
namespace {

constexpr uint64_t kPageBytes = 1 << 20;

Pattern rotated(Pattern pattern, uint64_t by) {
  std::rotate(pattern.begin(), pattern.begin() + by % pattern.size(), pattern.end());
  return pattern;
}

void repeat(uint8_t* to, Pattern pattern, uint64_t bytes) {
  uint64_t done = std::min<uint64_t>(bytes, pattern.size());
  std::memcpy(to, pattern.data(), done);
  for (; done < bytes; done *= 2) std::memcpy(to + done, to, std::min(done, bytes - done));
}

}  // namespace

Storage::Storage(uint64_t bytes, bool contiguous)
    : size_(bytes),
      contiguous_(contiguous),
      page_bytes_(contiguous ? bytes : kPageBytes),
      pages_((bytes + page_bytes_ - 1) / page_bytes_) {}

template <class Visit>
void Storage::for_each_piece(uint64_t offset, uint64_t bytes, Visit visit) const {
  for (uint64_t done = 0; done < bytes;) {
    const uint64_t start = (offset + done) % page_bytes_;
    const uint64_t length = std::min(bytes - done, page_bytes_ - start);
    visit((offset + done) / page_bytes_, start, done, length);
    done += length;
  }
}

uint64_t Storage::page_size(uint64_t index) const {
  return std::min(page_bytes_, size_ - index * page_bytes_);
}

uint8_t* Storage::materialize(uint64_t index) {
  Page& page = pages_[index];
  if (!page.bytes) {
    page.bytes.reset(static_cast<uint8_t*>(::operator new(page_size(index), kAlignment)));
    repeat(page.bytes.get(), page.pattern, page_size(index));
  }
  return page.bytes.get();
}

void Storage::read(uint64_t offset, uint8_t* to, uint64_t bytes) const {
  for_each_piece(offset, bytes, [&](auto index, auto start, auto done, auto length) {
    const Page& page = pages_[index];
    if (page.bytes) {
      std::memmove(to + done, page.bytes.get() + start, length);
    } else {
      repeat(to + done, rotated(page.pattern, start), length);
    }
  });
}

void Storage::write(uint64_t offset, const uint8_t* from, uint64_t bytes) {
  for_each_piece(offset, bytes, [&](auto index, auto start, auto done, auto length) {
    std::memmove(materialize(index) + start, from + done, length);
  });
}

void Storage::fill(uint64_t offset, Pattern pattern, uint64_t bytes) {
  for_each_piece(offset, bytes, [&](auto index, auto start, auto, auto length) {
    if (!contiguous_ && length == page_size(index)) {
      pages_[index] = {pattern, nullptr};
    } else {
      repeat(materialize(index) + start, rotated(pattern, start), length);
    }
  });
}

// A run of like pages is copied as one fill. Page by page, a shifted copy would cover none of the
// destination's pages whole, and all of them would take memory.
void Storage::copy_from(const Storage& source, uint64_t source_offset, uint64_t offset,
                        uint64_t bytes) {
  uint64_t copied = 0;
  source.for_each_piece(source_offset, bytes, [&](auto index, auto start, auto done, auto length) {
    const Page& page = source.pages_[index];
    const uint64_t end = done + length;
    if (page.bytes) {
      write(offset + done, page.bytes.get() + start, length);
    } else {
      const Page* next = end < bytes ? &page + 1 : nullptr;
      if (next != nullptr && !next->bytes && next->pattern == page.pattern) return;
      fill(offset + copied, rotated(page.pattern, source_offset - offset), end - copied);
    }
    copied = end;
  });
}

}  // namespace standin
