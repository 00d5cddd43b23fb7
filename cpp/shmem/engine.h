// Signals, barriers and collectives, built on the device API. The host runs these as native code,
// and a GPU in the kernels of kernels/shmem.cu.
#pragma once

#include <type_traits>

#include "gpubridge/dtype.h"
#include "gpubridge/shmem/pe.h"

namespace gpubridge::shmem {

using Request = gpubridge_shmem_request;

using Reducible =
    gpubridge::detail::Elements<OneOf<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t,
                                      int64_t, uint64_t, half, bfloat16, float, double>>;

inline bool moves_data_collectively(const Request& request) {
  return request.kind > GPUBRIDGE_SHMEM_BARRIER;
}

// The barrier before a collective moves its data.
inline Request opening_barrier(Request collective) {
  collective.kind = GPUBRIDGE_SHMEM_BARRIER;
  return collective;
}

class Engine : public Pe {
 public:
  using Pe::Pe;

  // What one thread does: all of a request but the data that it moves.
  __device__ void control(const Request& request) const {
    const auto update = static_cast<gpubridge_shmem_update>(request.operation);
    switch (request.kind) {
      case GPUBRIDGE_SHMEM_PUT:
      case GPUBRIDGE_SHMEM_ATOMIC:
        if (request.kind == GPUBRIDGE_SHMEM_ATOMIC && request.to) {
          *static_cast<uint64_t*>(request.to) =
              atomic(request.word, update, request.value, request.pe, request.expected);
        } else if (request.word) {
          signal(request.word, update, request.value, request.pe, request.expected);
        }
        break;
      case GPUBRIDGE_SHMEM_GET:
        break;
      case GPUBRIDGE_SHMEM_WAIT:
        wait(request.word, static_cast<gpubridge_shmem_comparison>(request.operation),
             request.value, request.timeout_ns);
        break;
      case GPUBRIDGE_SHMEM_FENCE:
        fence();
        break;
      case GPUBRIDGE_SHMEM_QUIET:
        quiet();
        break;
      default:
        barrier(request);
    }
  }

  // Each PE writes the barrier's number and the request's tag to every other. No PE can be two
  // barriers ahead of another, so two sets of words are enough, and none is ever reset.
  __device__ bool barrier(const Request& request) const {
    constexpr uint64_t kNumberMask = 0xff;
    if (has_failed()) return false;
    const uint64_t number = ++state().barriers;
    const uint64_t mine = request.tag << 8 | (number & kNumberMask);
    const uint64_t withdrawn = mine | ~kNumberMask;
    uint64_t* arrivals = state().arrivals + number % 2 * size();
    quiet();
    for (int step = 1; step < size(); ++step) {
      signal(arrivals + rank(), GPUBRIDGE_SHMEM_SET, mine, (rank() + step) % size());
    }
    for (int pe = 0; pe < size(); ++pe) {
      uint64_t theirs = mine;
      const auto has_arrived = [&] {
        return (((theirs = detail::load(arrivals + pe)) ^ mine) & kNumberMask) == 0;
      };
      if (pe != rank() && !spin(pe, request.timeout_ns, has_arrived)) {
        // A slow PE may still be reading the buffer that this PE's stream now goes on to change.
        if (request.kind > GPUBRIDGE_SHMEM_BARRIER) {
          for (int step = 1; step < size(); ++step) {
            withdraw(arrivals + rank(), withdrawn, (rank() + step) % size());
          }
          quiet();
        }
        return false;
      }
      if (theirs != mine) {
        return fail(theirs == withdrawn ? GPUBRIDGE_SHMEM_PE_GONE : GPUBRIDGE_SHMEM_MISMATCH, pe);
      }
    }
    return true;
  }

  // One piece of a put, a get, or a collective that only copies. `offset` is within
  // `request.bytes`.
  __device__ void move(const Request& request, size_t offset, size_t bytes) const {
    char* to = static_cast<char*>(request.to) + offset;
    const char* from = static_cast<const char*>(request.from) + offset;
    if (request.kind == GPUBRIDGE_SHMEM_PUT) return put(to, from, bytes, request.pe);
    if (request.kind == GPUBRIDGE_SHMEM_GET) return get(to, from, bytes, request.pe);
    if (request.kind == GPUBRIDGE_SHMEM_BROADCAST) {
      if (rank() != request.pe) get(to, to, bytes, request.pe);
      return;
    }
    if (request.kind == GPUBRIDGE_SHMEM_ALL_TO_ALL) from += rank() * request.bytes;
    // Each starts with another PE, so that they do not all read from one.
    for (int step = 0; step < size(); ++step) {
      const int pe = (rank() + step) % size();
      get(to + pe * request.bytes, from, bytes, pe);
    }
  }

  // The bytes that this PE reduces for all. Each element is thus added up once, in the order of the
  // ranks, and every PE gets the same bits. Shares are whole cache lines.
  __device__ void share_of(size_t bytes, size_t& begin, size_t& end) const {
    const size_t share = (bytes + 64 * size() - 1) / (64 * size()) * 64;
    begin = share * rank() < bytes ? share * rank() : bytes;
    end = begin + share < bytes ? begin + share : bytes;
  }

  // Reduces `count` elements, at most `Tile`, and writes the result to every PE.
  template <size_t Tile, class T>
  __device__ __forceinline__ void reduce(T* data, size_t count, uint32_t reduction) const {
    // f16 and bf16 are added up as f32, and integers wrap round.
    using Wide = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
    using Summed = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                               std::common_type<Wide>>::type;
    alignas(16) T tile[Tile];
    Wide total[Tile];
    // A GPU's thread loads its tile into registers, as one vector. A CPU reads a peer in place.
    constexpr bool kIsInRegisters = sizeof tile <= 16;
    for (size_t i = 0; kIsInRegisters && i < Tile; ++i) total[i] = static_cast<Wide>(tile[i] = T{});
    const auto fetch = [&](int pe) -> const T* {
      if (const T* mapped = kIsInRegisters ? nullptr : direct(data, pe)) return mapped;
      get(tile, data, count, pe);
      return tile;
    };
    const T* theirs = fetch(0);
    for (size_t i = 0; i < count; ++i) total[i] = static_cast<Wide>(theirs[i]);
    const auto fold = [&](auto combine) {
      for (size_t i = 0; i < count; ++i) total[i] = combine(total[i], static_cast<Wide>(theirs[i]));
    };
    for (int pe = 1; pe < size(); ++pe) {
      theirs = fetch(pe);
      if (reduction == GPUBRIDGE_SHMEM_SUM) {
        fold([](Wide a, Wide b) {
          return static_cast<Wide>(static_cast<Summed>(a) + static_cast<Summed>(b));
        });
      } else if (reduction == GPUBRIDGE_SHMEM_MIN) {
        fold([](Wide a, Wide b) { return b < a || b != b ? b : a; });  // keeps NaN
      } else {
        fold([](Wide a, Wide b) { return b > a || b != b ? b : a; });
      }
    }
    for (size_t i = 0; i < count; ++i) tile[i] = static_cast<T>(total[i]);
    for (int step = 0; step < size(); ++step) put(data, tile, count, (rank() + step) % size());
  }
};

}  // namespace gpubridge::shmem
