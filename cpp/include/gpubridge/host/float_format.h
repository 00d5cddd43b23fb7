// Correctly rounded conversions between double and narrow floating-point formats. ROCm's device
// code uses them too.
#ifndef GPUBRIDGE_HOST_FLOAT_FORMAT_H_
#define GPUBRIDGE_HOST_FLOAT_FORMAT_H_

#include <math.h>

#include <cstdint>
#include <type_traits>

namespace gpubridge::host::detail {

template <class To, class From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof(To));
  return to;
}

// A sign, an exponent and a fraction. Codes above `kLargest` are infinity, if the format has room
// for it, and NaN. Values too large to represent become `kOverflow`.
template <class Storage, int kFractionBits, unsigned kLargest, unsigned kOverflow>
struct FloatFormat {
  using Bits = Storage;
  static constexpr int kSignShift = 8 * sizeof(Bits) - 1;
  static constexpr unsigned kSign = 1u << kSignShift;
  static constexpr unsigned kNan = kSign - 1;
  static constexpr int kBias = (1 << (kSignShift - kFractionBits - 1)) - 1;

  // Rounds to nearest, ties to even.
  static Bits encode(double value) {
    if (value != value) return kNan;
    const unsigned sign = bit_cast<uint64_t>(value) >> 63 << kSignShift;
    const double magnitude = fabs(value);
    uint64_t code;
    if (magnitude < power_of_two(1 - kBias)) {
      // The sum's last place is the format's smallest step, so the addition does the rounding.
      const double scale = power_of_two(1 - kBias + kDropped);
      code = bit_cast<uint64_t>(magnitude + scale) - bit_cast<uint64_t>(scale);
    } else {
      const uint64_t bits = bit_cast<uint64_t>(magnitude) - kRebias;
      code = (bits + (uint64_t{1} << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
    }
    return static_cast<Bits>(sign | (code > kLargest ? kOverflow : code));
  }

  static float decode(Bits bits) {
    const unsigned code = bits & ~kSign;
    double magnitude;
    if (code > kLargest) {
      if (code == kNan || code > kLargest + 1) return NAN;
      magnitude = HUGE_VAL;
    } else if (code >> kFractionBits == 0) {
      magnitude = code * power_of_two(1 - kBias - kFractionBits);
    } else {
      magnitude = bit_cast<double>((uint64_t{code} << kDropped) + kRebias);
    }
    const uint32_t sign = uint32_t{bits} >> kSignShift << 31;
    return bit_cast<float>(sign | bit_cast<uint32_t>(static_cast<float>(magnitude)));
  }

 private:
  static constexpr int kDropped = 52 - kFractionBits;
  static constexpr uint64_t kRebias = uint64_t{1023 - kBias} << 52;

  static double power_of_two(int n) { return bit_cast<double>(uint64_t(1023 + n) << 52); }
};

// As in CUDA, the 16-bit formats overflow to infinity and the 8-bit ones saturate.
using Binary16 = FloatFormat<uint16_t, 10, 0x7bff, 0x7c00>;
using Brain16 = FloatFormat<uint16_t, 7, 0x7f7f, 0x7f80>;
using E4M3 = FloatFormat<uint8_t, 3, 0x7e, 0x7e>;
using E5M2 = FloatFormat<uint8_t, 2, 0x7b, 0x7b>;

// a + b, with an inexact result moved to its odd neighbour. Rounding that to a narrow format gives
// the same as rounding the exact sum.
inline double sum_rounded_to_odd(double a, double b) {
  const double sum = a + b;
  const double b_part = sum - a;
  const double error = (a - (sum - b_part)) + (b - b_part);
  if (!isfinite(sum) || error == 0 || bit_cast<uint64_t>(sum) & 1) return sum;
  return nextafter(sum, error > 0 ? HUGE_VAL : -HUGE_VAL);
}

// A double that rounds to a narrow format as `value` itself would.
template <class T>
double widen(T value) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    const T low = value & 0xffffffff;
    return sum_rounded_to_odd(static_cast<double>(value - low), static_cast<double>(low));
  } else {
    return static_cast<double>(value);
  }
}

}  // namespace gpubridge::host::detail

#endif  // GPUBRIDGE_HOST_FLOAT_FORMAT_H_
