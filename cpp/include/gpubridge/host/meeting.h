// Decides which lanes of a warp have met at a shuffle, a vote or a __syncwarp.
#ifndef GPUBRIDGE_HOST_MEETING_H_
#define GPUBRIDGE_HOST_MEETING_H_

#include <cstdint>

namespace gpubridge {

/// One bit for each lane of a warp.
using LaneMask = unsigned long long;

}  // namespace gpubridge

#pragma GCC visibility push(hidden)
namespace gpubridge::host::detail {

inline constexpr unsigned kMaxWarpSize = 64;

constexpr LaneMask lane_bit(unsigned lane) { return LaneMask{1} << lane; }
constexpr LaneMask first_lanes(unsigned count) { return ~LaneMask{0} >> (kMaxWarpSize - count); }
constexpr unsigned lowest_lane(LaneMask lanes) { return __builtin_ctzll(lanes); }

enum class Collective : uint8_t { kSync, kShuffle, kVote, kMatch, kReduce, kActiveMask };

// What a lane brings. Lanes meet if they agree on the collective and the mask.
struct Offer {
  LaneMask mask;  // for kActiveMask, which names no lanes, this identifies the call instead
  uint64_t value;
  Collective collective;
};

// What lanes take away. It is a copy, since one may make its next offer before another has looked.
class Meeting {
 public:
  // Returns those of the `waiting` lanes that can go on. The `busy` lanes are elsewhere in the
  // kernel, and all others have exited.
  LaneMask resolve(const Offer* offers, LaneMask waiting, LaneMask busy) {
    LaneMask released = 0;
    votes_ = 0;
    for (LaneMask undecided = waiting; undecided;) {
      const Offer& first = offers[lowest_lane(undecided)];
      LaneMask group = 0;
      for (LaneMask rest = undecided; rest; rest &= rest - 1) {
        const unsigned lane = lowest_lane(rest);
        const Offer& offer = offers[lane];
        if (offer.mask != first.mask || offer.collective != first.collective) continue;
        group |= lane_bit(lane);
        values_[lane] = offer.value;
        votes_ |= LaneMask{offer.value != 0} << lane;
      }
      undecided &= ~group;
      const LaneMask missing = first.mask & (waiting | busy) & ~group;
      if (missing && first.collective != Collective::kActiveMask) continue;
      for (LaneMask rest = group; rest; rest &= rest - 1) peers_[lowest_lane(rest)] = group;
      released |= group;
    }
    return released;
  }

  // The lanes that `lane` met, itself among them.
  LaneMask peers(unsigned lane) const { return peers_[lane]; }
  // Those of them whose value is not zero.
  LaneMask votes(unsigned lane) const { return votes_ & peers_[lane]; }
  uint64_t value(unsigned lane) const { return values_[lane]; }

 private:
  uint64_t values_[kMaxWarpSize];
  LaneMask peers_[kMaxWarpSize];
  LaneMask votes_;
};

}  // namespace gpubridge::host::detail
#pragma GCC visibility pop

#endif  // GPUBRIDGE_HOST_MEETING_H_
