// CUDA's 16-bit and 8-bit floating-point types.
#ifndef GPUBRIDGE_HOST_HALF_H_
#define GPUBRIDGE_HOST_HALF_H_

#include <gpubridge/host/float_format.h>
#include <gpubridge/host/intrinsics.h>
#include <gpubridge/host/vector_types.h>

#include <type_traits>

namespace gpubridge::host::detail {

template <class T>
using IfNumber = std::enable_if_t<std::is_arithmetic_v<T>, bool>;

#define GPUBRIDGE_OPERATOR(T, op, result)           \
  friend T operator op(T a, T b) { return result; } \
  friend T& operator op## = (T & a, T b) { return a = a op b; }

// Arithmetic is done in double, which is so much wider that rounding twice does no harm.
// Comparisons go through the conversion to float.
template <class Format>
struct __attribute__((may_alias)) Float16 {
  uint16_t __x;

  Float16() = default;
  template <class T, IfNumber<T> = true>
  Float16(T value) : __x(Format::encode(widen(value))) {}
  template <class Other>
  explicit Float16(Float16<Other> other) : Float16(float{other}) {}

  operator float() const { return Format::decode(__x); }

  GPUBRIDGE_OPERATOR(Float16, +, double{a} + double{b})
  GPUBRIDGE_OPERATOR(Float16, -, double{a} - double{b})
  GPUBRIDGE_OPERATOR(Float16, *, double{a} * double{b})
  GPUBRIDGE_OPERATOR(Float16, /, double{a} / double{b})
  Float16 operator+() const { return *this; }
  Float16 operator-() const { return -float{*this}; }
};

template <class T>
struct __attribute__((may_alias, aligned(4))) Pair {
  T x, y;

  Pair() = default;
  Pair(T low, T high) : x(low), y(high) {}

  GPUBRIDGE_OPERATOR(Pair, +, Pair(a.x + b.x, a.y + b.y))
  GPUBRIDGE_OPERATOR(Pair, -, Pair(a.x - b.x, a.y - b.y))
  GPUBRIDGE_OPERATOR(Pair, *, Pair(a.x* b.x, a.y* b.y))
  GPUBRIDGE_OPERATOR(Pair, /, Pair(a.x / b.x, a.y / b.y))
  Pair operator-() const { return {-x, -y}; }
};

#undef GPUBRIDGE_OPERATOR

template <class Format>
struct Float8 {
  uint8_t __x;

  Float8() = default;
  template <class T, IfNumber<T> = true>
  explicit Float8(T value) : __x(Format::encode(widen(value))) {}
  template <class Other>
  explicit Float8(Float16<Other> other) : Float8(float{other}) {}

  explicit operator float() const { return Format::decode(__x); }
  explicit operator double() const { return Format::decode(__x); }
  template <class Other>
  explicit operator Float16<Other>() const {
    return Format::decode(__x);
  }
};

// A number wins over NaN, and -0 is less than +0.
template <class T>
T extreme(T a, T b, bool greatest) {
  const float x = a, y = b;
  if (x == y) return signbit(x) != greatest ? x : y;
  return greatest ? fmaxf(x, y) : fminf(x, y);
}

}  // namespace gpubridge::host::detail

using __half = gpubridge::host::detail::Float16<gpubridge::host::detail::Binary16>;
using __nv_bfloat16 = gpubridge::host::detail::Float16<gpubridge::host::detail::Brain16>;
using __half2 = gpubridge::host::detail::Pair<__half>;
using __nv_bfloat162 = gpubridge::host::detail::Pair<__nv_bfloat16>;
using __nv_fp8_e4m3 = gpubridge::host::detail::Float8<gpubridge::host::detail::E4M3>;
using __nv_fp8_e5m2 = gpubridge::host::detail::Float8<gpubridge::host::detail::E5M2>;
using half = __half;
using half2 = __half2;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

// `name` is how CUDA spells the type in the names of its conversions.
#define GPUBRIDGE_FUNCTIONS(T, T2, name)                                              \
  inline T __float2##name(float x) { return x; }                                      \
  inline T __float2##name##_rn(float x) { return x; }                                 \
  inline T __double2##name(double x) { return x; }                                    \
  inline T __int2##name##_rn(int x) { return x; }                                     \
  inline T __uint2##name##_rn(unsigned x) { return x; }                               \
  inline T __ll2##name##_rn(long long x) { return x; }                                \
  inline float __##name##2float(T x) { return x; }                                    \
  inline int __##name##2int_rn(T x) { return __float2int_rn(x); }                     \
  inline int __##name##2int_rz(T x) { return __float2int_rz(x); }                     \
  inline unsigned short __##name##_as_ushort(T x) { return x.__x; }                   \
  inline short __##name##_as_short(T x) { return static_cast<short>(x.__x); }         \
  inline T __ushort_as_##name(unsigned short bits) {                                  \
    T x;                                                                              \
    x.__x = bits;                                                                     \
    return x;                                                                         \
  }                                                                                   \
  inline T __short_as_##name(short bits) { return __ushort_as_##name(bits); }         \
  inline T __hadd(T a, T b) { return a + b; }                                         \
  inline T __hsub(T a, T b) { return a - b; }                                         \
  inline T __hmul(T a, T b) { return a * b; }                                         \
  inline T __hdiv(T a, T b) { return a / b; }                                         \
  inline T __hfma(T a, T b, T c) {                                                    \
    return gpubridge::host::detail::sum_rounded_to_odd(double{a} * double{b}, c);     \
  }                                                                                   \
  inline T __hneg(T x) { return -x; }                                                 \
  inline T __habs(T x) { return fabsf(x); }                                           \
  inline T __hmin(T a, T b) { return gpubridge::host::detail::extreme(a, b, false); } \
  inline T __hmax(T a, T b) { return gpubridge::host::detail::extreme(a, b, true); }  \
  inline bool __heq(T a, T b) { return a == b; }                                      \
  inline bool __hne(T a, T b) { return a < b || a > b; }                              \
  inline bool __hlt(T a, T b) { return a < b; }                                       \
  inline bool __hle(T a, T b) { return a <= b; }                                      \
  inline bool __hgt(T a, T b) { return a > b; }                                       \
  inline bool __hge(T a, T b) { return a >= b; }                                      \
  inline bool __hisnan(T x) { return isnan(float{x}); }                               \
  inline int __hisinf(T x) { return isinf(float{x}) ? (float{x} < 0 ? -1 : 1) : 0; }  \
  inline T hsqrt(T x) { return sqrt(double{x}); }                                     \
  inline T hrsqrt(T x) { return 1 / sqrt(double{x}); }                                \
  inline T hrcp(T x) { return 1 / double{x}; }                                        \
  inline T hexp(T x) { return exp(double{x}); }                                       \
  inline T hlog(T x) { return log(double{x}); }                                       \
  inline T2 make_##name##2(T x, T y) { return {x, y}; }                               \
  inline T2 __halves2##name##2(T x, T y) { return {x, y}; }                           \
  inline T2 __##name##2##name##2(T x) { return {x, x}; }                              \
  inline T2 __float2##name##2_rn(float x) { return {x, x}; }                          \
  inline T2 __floats2##name##2_rn(float x, float y) { return {x, y}; }                \
  inline T2 __float22##name##2_rn(float2 v) { return {v.x, v.y}; }                    \
  inline float2 __##name##22float2(T2 v) { return {v.x, v.y}; }                       \
  inline T __low2##name(T2 v) { return v.x; }                                         \
  inline T __high2##name(T2 v) { return v.y; }                                        \
  inline float __low2float(T2 v) { return v.x; }                                      \
  inline float __high2float(T2 v) { return v.y; }                                     \
  inline T2 __hadd2(T2 a, T2 b) { return a + b; }                                     \
  inline T2 __hsub2(T2 a, T2 b) { return a - b; }                                     \
  inline T2 __hmul2(T2 a, T2 b) { return a * b; }                                     \
  inline T2 __h2div(T2 a, T2 b) { return a / b; }                                     \
  inline T2 __hmin2(T2 a, T2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }      \
  inline T2 __hmax2(T2 a, T2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }      \
  inline T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }

GPUBRIDGE_FUNCTIONS(__half, __half2, half)
GPUBRIDGE_FUNCTIONS(__nv_bfloat16, __nv_bfloat162, bfloat16)
#undef GPUBRIDGE_FUNCTIONS

#endif  // GPUBRIDGE_HOST_HALF_H_
