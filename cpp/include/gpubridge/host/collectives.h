// Barriers, shuffles and votes.
#ifndef GPUBRIDGE_HOST_COLLECTIVES_H_
#define GPUBRIDGE_HOST_COLLECTIVES_H_

#include <gpubridge/host/block.h>
#include <gpubridge/host/meeting.h>

#include <cstring>
#include <type_traits>

#pragma GCC visibility push(hidden)

namespace gpubridge {

/// The number of lanes in a warp, for device code.
inline int warp_size() { return warpSize; }

namespace host::detail {

// The warp size is chosen at run time, and a full ballot must equal `kAllLanes` at either.
struct AllLanes {
  operator LaneMask() const { return first_lanes(warpSize); }
};

// CUDA has overloads for int and wider, so narrower integers are promoted.
template <class T>
using Promoted = typename std::conditional_t<std::is_integral_v<T>, std::common_type<T, int>,
                                             std::common_type<T>>::type;

template <class T>
uint64_t to_word(T value) {
  static_assert(sizeof(T) <= 8 && std::is_trivially_copyable_v<T>,
                "lanes exchange plain values of at most 8 bytes");
  uint64_t word = 0;
  std::memcpy(&word, &value, sizeof(T));
  return word;
}

template <class T>
T from_word(uint64_t word) {
  T value;
  std::memcpy(static_cast<void*>(&value), &word, sizeof(T));
  return value;
}

// The warp is cut into segments of `width` lanes. `source(lane, first lane of its segment)` names
// the lane to read. Reading one that is absent is undefined on a GPU; here a lane keeps its value.
template <class T, class Source>
GPUBRIDGE_INLINE T shuffle(LaneMask mask, T value, int width, Source source) {
  Block& block = Block::current();
  if (width < 1 || width > warpSize || (width & (width - 1))) {
    block.fail("a shuffle's width is %d; it must be a power of two up to the warp size", width);
  }
  const Meeting& meeting = block.meet(Collective::kShuffle, mask, to_word(value));
  const unsigned lane = block.lane();
  const unsigned from = source(lane, lane & -width);
  return meeting.peers(lane) & lane_bit(from) ? from_word<T>(meeting.value(from)) : value;
}

// A GPU ignores the high bits of a lane offset.
inline unsigned lane_offset(unsigned offset) { return offset & (warpSize - 1); }

// Calls `visit(lane, value)` for each lane that takes part.
template <class T, class Visit>
GPUBRIDGE_INLINE void gather(Collective collective, LaneMask mask, T value, Visit visit) {
  Block& block = Block::current();
  const Meeting& meeting = block.meet(collective, mask, to_word(value));
  for (LaneMask rest = meeting.peers(block.lane()); rest; rest &= rest - 1) {
    visit(lowest_lane(rest), from_word<T>(meeting.value(lowest_lane(rest))));
  }
}

template <class T, class Combine>
GPUBRIDGE_INLINE T reduce(LaneMask mask, T value, T result, Combine combine) {
  gather(Collective::kReduce, mask, value, [&](unsigned, T v) { result = combine(result, v); });
  return result;
}

}  // namespace host::detail

/// Every lane of the warp. It converts to a `LaneMask` in device code.
inline constexpr host::detail::AllLanes kAllLanes;

}  // namespace gpubridge

GPUBRIDGE_INLINE int __syncthreads_count(int predicate) {
  return gpubridge::host::detail::Block::current().barrier(predicate != 0);
}
GPUBRIDGE_INLINE int __syncthreads_and(int predicate) { return !__syncthreads_count(!predicate); }
GPUBRIDGE_INLINE int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
GPUBRIDGE_INLINE void __syncthreads() { __syncthreads_count(0); }

GPUBRIDGE_INLINE void __syncwarp(gpubridge::LaneMask mask = gpubridge::kAllLanes) {
  using namespace gpubridge::host::detail;
  Block::current().meet(Collective::kSync, mask, 0);
}

GPUBRIDGE_INLINE gpubridge::LaneMask __ballot_sync(gpubridge::LaneMask mask, int predicate) {
  using namespace gpubridge::host::detail;
  Block& block = Block::current();
  const Meeting& meeting = block.meet(Collective::kVote, mask, predicate != 0);
  return meeting.votes(block.lane());
}
GPUBRIDGE_INLINE int __any_sync(gpubridge::LaneMask mask, int predicate) {
  return __ballot_sync(mask, predicate) != 0;
}
GPUBRIDGE_INLINE int __all_sync(gpubridge::LaneMask mask, int predicate) {
  return __ballot_sync(mask, !predicate) == 0;
}

// The lanes that stop at the same line of source count as converged.
GPUBRIDGE_INLINE gpubridge::LaneMask __activemask(const char* file = __builtin_FILE(),
                                                  unsigned line = __builtin_LINE()) {
  using namespace gpubridge::host::detail;
  Block& block = Block::current();
  const uint64_t call = reinterpret_cast<uintptr_t>(file) << 20 ^ line;
  const Meeting& meeting = block.meet(Collective::kActiveMask, call, 0);
  return meeting.peers(block.lane());
}

template <class T>
GPUBRIDGE_INLINE auto __shfl_sync(gpubridge::LaneMask mask, T value, int source,
                                  int width = warpSize) {
  using namespace gpubridge::host::detail;
  return shuffle<Promoted<T>>(
      mask, value, width, [=](unsigned, unsigned first) { return first + (source & (width - 1)); });
}

template <class T>
GPUBRIDGE_INLINE auto __shfl_up_sync(gpubridge::LaneMask mask, T value, unsigned delta,
                                     int width = warpSize) {
  using namespace gpubridge::host::detail;
  delta = lane_offset(delta);
  return shuffle<Promoted<T>>(mask, value, width, [=](unsigned lane, unsigned first) {
    return lane >= first + delta ? lane - delta : lane;
  });
}

template <class T>
GPUBRIDGE_INLINE auto __shfl_down_sync(gpubridge::LaneMask mask, T value, unsigned delta,
                                       int width = warpSize) {
  using namespace gpubridge::host::detail;
  delta = lane_offset(delta);
  return shuffle<Promoted<T>>(mask, value, width, [=](unsigned lane, unsigned first) {
    return lane + delta < first + width ? lane + delta : lane;
  });
}

// A lane may read from an earlier segment, but not from a later one.
template <class T>
GPUBRIDGE_INLINE auto __shfl_xor_sync(gpubridge::LaneMask mask, T value, int lane_mask,
                                      int width = warpSize) {
  using namespace gpubridge::host::detail;
  const unsigned flip = lane_offset(lane_mask);
  return shuffle<Promoted<T>>(mask, value, width, [=](unsigned lane, unsigned first) {
    return (lane ^ flip) < first + width ? lane ^ flip : lane;
  });
}

template <class T>
GPUBRIDGE_INLINE gpubridge::LaneMask __match_any_sync(gpubridge::LaneMask mask, T value) {
  using namespace gpubridge::host::detail;
  const uint64_t mine = to_word(value);
  gpubridge::LaneMask equal = 0;
  gather(Collective::kMatch, mask, mine, [&](unsigned lane, uint64_t theirs) {
    if (theirs == mine) equal |= lane_bit(lane);
  });
  return equal;
}

#define GPUBRIDGE_REDUCE(name, T, initial, combined)                                   \
  GPUBRIDGE_INLINE T __reduce_##name##_sync(gpubridge::LaneMask mask, T value) {       \
    return gpubridge::host::detail::reduce<T>(mask, value, initial,                    \
                                              [](T a, T b) -> T { return combined; }); \
  }
GPUBRIDGE_REDUCE(add, int, 0, 0u + a + b)
GPUBRIDGE_REDUCE(add, unsigned, 0, a + b)
GPUBRIDGE_REDUCE(min, int, value, (a < b ? a : b))
GPUBRIDGE_REDUCE(min, unsigned, value, (a < b ? a : b))
GPUBRIDGE_REDUCE(max, int, value, (a > b ? a : b))
GPUBRIDGE_REDUCE(max, unsigned, value, (a > b ? a : b))
GPUBRIDGE_REDUCE(and, unsigned, value, (a & b))
GPUBRIDGE_REDUCE(or, unsigned, 0, a | b)
GPUBRIDGE_REDUCE(xor, unsigned, 0, a ^ b)
#undef GPUBRIDGE_REDUCE

#pragma GCC visibility pop

#endif  // GPUBRIDGE_HOST_COLLECTIVES_H_
