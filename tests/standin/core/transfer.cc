#include "core/transfer.h"

#include <cstring>

#include "core/context.h"
#include "core/graph.h"
#include "core/memory.h"
#include "core/stream.h"

namespace standin {
namespace {

constexpr double kBytesPerMicrosecond = 50'000;

Work transfer_work(StandinKind kind, uint64_t to, uint64_t from, uint64_t bytes) {
  const auto record = std::make_shared<Record>();
  record->work.kind = kind;
  record->work.destination = to;
  record->work.source = from;
  record->work.bytes = bytes;
  Work work;
  work.record = record;
  work.microseconds = 1 + static_cast<double>(bytes) / kBytesPerMicrosecond;
  return work;
}

uint8_t* host_bytes(uint64_t address) { return reinterpret_cast<uint8_t*>(address); }

bool on_host(const std::shared_ptr<Allocation>& allocation) {
  return !allocation || allocation->kind == MemoryKind::kPinned;
}

std::function<void()> copier(const std::shared_ptr<Allocation>& target, uint64_t to,
                             const std::shared_ptr<Allocation>& source, uint64_t from,
                             uint64_t bytes) {
  if (target && source) {
    return [=] {
      target->storage->copy_from(*source->storage, from - source->address, to - target->address,
                                 bytes);
    };
  }
  if (target) {
    return [=, staged = std::vector<uint8_t>(host_bytes(from), host_bytes(from) + bytes)] {
      target->storage->write(to - target->address, staged.data(), bytes);
    };
  }
  if (source) return [=] { source->storage->read(from - source->address, host_bytes(to), bytes); };
  return [=] { std::memmove(host_bytes(to), host_bytes(from), bytes); };
}

void require_owner(uint64_t address, uint64_t bytes, Handle context) {
  const Context& owner = context_at(context);
  if (bytes == 0) return;
  const auto allocation = locate(address, bytes);
  require(!on_host(allocation) && allocation->context == &owner,
          "the address is not device memory of the context given with it");
}

}  // namespace

void copy_async(uint64_t to, uint64_t from, uint64_t bytes, Handle stream_handle) {
  const StreamPtr stream = stream_at(stream_handle);
  if (bytes == 0) return;
  bool must_wait = false;
  {
    // Scoped, because a share in an allocation marks it as needed.
    const auto target = locate(to, bytes);
    const auto source = locate(from, bytes);
    if (!target || !source) {
      forbid_in_capture(*stream, Error::kCaptureUnsupported, "pageable copies cannot be captured");
    }
    if (to < from + bytes && from < to + bytes) violation("the two ranges overlap");
    Work work = transfer_work(StandinKind::kCopy, to, from, bytes);
    work.run = copier(target, to, source, from, bytes);
    submit(stream, std::move(work));
    must_wait = !stream->capture && (!target || (on_host(target) && on_host(source)));
  }
  if (must_wait) wait(tail(stream));
}

void copy(uint64_t to, uint64_t from, uint64_t bytes) {
  const StreamPtr legacy = stream_at(kLegacyStream);
  const bool staged = !is_gpu_address(from) && is_device_address(to);
  // A pageable upload waits for earlier work, but returns as soon as its own bytes are staged.
  if (staged) synchronize_stream(legacy);
  copy_async(to, from, bytes, kLegacyStream);
  if (!staged && !(is_device_address(to) && is_device_address(from))) wait(tail(legacy));
}

void copy_between_contexts(uint64_t to, Handle to_context, uint64_t from, Handle from_context,
                           uint64_t bytes, Handle stream) {
  require_owner(to, bytes, to_context);
  require_owner(from, bytes, from_context);
  copy_async(to, from, bytes, stream);
}

void fill_async(const Fill& fill, Handle stream_handle) {
  const StreamPtr stream = current_stream_at(stream_handle);
  if (fill.width == 0 || fill.height == 0) return;
  uint64_t row_bytes = 0;
  uint64_t extent = 0;
  require(!__builtin_mul_overflow(fill.width, fill.element_bytes, &row_bytes) &&
              !__builtin_mul_overflow(fill.height - 1, fill.pitch, &extent) &&
              !__builtin_add_overflow(extent, row_bytes, &extent),
          "the size overflows");
  require(fill.address % fill.element_bytes == 0 && fill.pitch % fill.element_bytes == 0,
          "the address or the pitch is not aligned to the element");
  require(fill.height == 1 || fill.pitch >= row_bytes, "the pitch is less than a row");
  const auto target = locate(fill.address, extent);
  require(target && can_access(*stream->context, *target), "the device cannot reach this memory");

  Pattern pattern;
  for (size_t i = 0; i < pattern.size(); ++i) {
    pattern[i] = static_cast<uint8_t>(fill.value >> (8 * (i % fill.element_bytes)));
  }
  Work work = transfer_work(StandinKind::kFill, fill.address, 0, row_bytes * fill.height);
  work.run = [=] {
    for (uint64_t row = 0; row < fill.height; ++row) {
      target->storage->fill(fill.address - target->address + row * fill.pitch, pattern, row_bytes);
    }
  };
  submit(stream, std::move(work));
}

}  // namespace standin
