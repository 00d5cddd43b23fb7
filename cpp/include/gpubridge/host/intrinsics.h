// CUDA's integer and floating-point functions, beyond those of the C library. The fast
// approximations are computed at full precision.
#ifndef GPUBRIDGE_HOST_INTRINSICS_H_
#define GPUBRIDGE_HOST_INTRINSICS_H_

#include <gpubridge/host/float_format.h>
#include <math.h>
#include <stdlib.h>

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace gpubridge::host::detail {

// Converts a whole number as a GPU does: it saturates, and NaN gives `nan`.
template <class Integer>
Integer saturate(double whole, Integer nan) {
  using Limits = std::numeric_limits<Integer>;
  if (whole != whole) return nan;
  if (whole <= static_cast<double>(Limits::min())) return Limits::min();
  if (whole >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<Integer>(whole);
}

// Keeps the compiler from fusing the operation that made `value` with the next.
template <class T>
T unfused(T value) {
  volatile T stored = value;
  return stored;
}

template <class A, class B>
using CommonNumber =
    std::enable_if_t<std::is_convertible_v<A, int> && std::is_convertible_v<B, int> &&
                         std::is_scalar_v<A> && std::is_scalar_v<B>,
                     decltype(A{} + B{})>;

}  // namespace gpubridge::host::detail

// ---- Loads and stores with cache hints ----

#define GPUBRIDGE_LOAD(name) \
  template <class T>         \
  T name(const T* address) { \
    return *address;         \
  }
#define GPUBRIDGE_STORE(name)                        \
  template <class T>                                 \
  void name(T* address, std::remove_cv_t<T> value) { \
    *address = value;                                \
  }
GPUBRIDGE_LOAD(__ldg)
GPUBRIDGE_LOAD(__ldca)
GPUBRIDGE_LOAD(__ldcg)
GPUBRIDGE_LOAD(__ldcs)
GPUBRIDGE_STORE(__stcg)
GPUBRIDGE_STORE(__stcs)
#undef GPUBRIDGE_LOAD
#undef GPUBRIDGE_STORE

// ---- Integers ----

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

inline unsigned long long __brevll(unsigned long long x) {
  x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
  return __builtin_bswap64(x);
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

inline int __mulhi(int a, int b) { return int64_t{a} * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128_t{a} * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return __uint128_t{a} * b >> 64;
}

// ---- Minimum and maximum; a number wins over NaN ----

inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }

template <class A, class B, class T = gpubridge::host::detail::CommonNumber<A, B>>
constexpr T min(A a, B b) {
  return T(b) < T(a) || a != a ? T(b) : T(a);
}

template <class A, class B, class T = gpubridge::host::detail::CommonNumber<A, B>>
constexpr T max(A a, B b) {
  return T(b) > T(a) || a != a ? T(b) : T(a);
}

// ---- Conversions ----

#define GPUBRIDGE_BIT_CAST(name, To, From) \
  inline To name(From x) { return gpubridge::host::detail::bit_cast<To>(x); }
GPUBRIDGE_BIT_CAST(__float_as_int, int, float)
GPUBRIDGE_BIT_CAST(__float_as_uint, unsigned, float)
GPUBRIDGE_BIT_CAST(__int_as_float, float, int)
GPUBRIDGE_BIT_CAST(__uint_as_float, float, unsigned)
GPUBRIDGE_BIT_CAST(__double_as_longlong, long long, double)
GPUBRIDGE_BIT_CAST(__longlong_as_double, double, long long)
#undef GPUBRIDGE_BIT_CAST

#define GPUBRIDGE_ROUND(name, To, From, round, nan) \
  inline To name(From x) { return gpubridge::host::detail::saturate<To>(round(x), nan); }
#define GPUBRIDGE_TO_INTEGER(name, To, From, nan)  \
  GPUBRIDGE_ROUND(name##_rn, To, From, rint, nan)  \
  GPUBRIDGE_ROUND(name##_rz, To, From, trunc, nan) \
  GPUBRIDGE_ROUND(name##_ru, To, From, ceil, nan)  \
  GPUBRIDGE_ROUND(name##_rd, To, From, floor, nan)
GPUBRIDGE_TO_INTEGER(__float2int, int, float, 0)
GPUBRIDGE_TO_INTEGER(__float2uint, unsigned, float, 0)
GPUBRIDGE_TO_INTEGER(__float2ll, long long, float, INT64_MIN)
GPUBRIDGE_TO_INTEGER(__double2int, int, double, INT32_MIN)
GPUBRIDGE_TO_INTEGER(__double2ll, long long, double, INT64_MIN)
#undef GPUBRIDGE_TO_INTEGER
#undef GPUBRIDGE_ROUND

inline float __int2float_rn(int x) { return static_cast<float>(x); }
inline float __uint2float_rn(unsigned x) { return static_cast<float>(x); }
inline float __double2float_rn(double x) { return static_cast<float>(x); }

// ---- Floating point ----

// glibc declares these names for its own use, and does not export them.
#define __expf(x) ::expf(x)
#define __exp10f(x) ::powf(10.0f, x)
#define __logf(x) ::logf(x)
#define __log2f(x) ::log2f(x)
#define __log10f(x) ::log10f(x)
#define __sinf(x) ::sinf(x)
#define __cosf(x) ::cosf(x)
#define __tanf(x) ::tanf(x)
#define __tanhf(x) ::tanhf(x)
#define __powf(x, y) ::powf(x, y)
#define __sincosf(x, sine, cosine) __builtin_sincosf(x, sine, cosine)

// These are templates so that they give way to a C23 library's functions of the same names.
template <class = void>
float rsqrtf(float x) {
  return static_cast<float>(1 / sqrt(double{x}));
}
template <class T>
auto rsqrt(T x) -> decltype(sqrt(x)) {
  return 1 / sqrt(x);
}

inline double normcdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
inline float normcdff(float x) { return static_cast<float>(normcdf(x)); }
inline float fdividef(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

#define GPUBRIDGE_ARITHMETIC(prefix, T)                                                 \
  inline T prefix##add_rn(T a, T b) { return a + b; }                                   \
  inline T prefix##sub_rn(T a, T b) { return a - b; }                                   \
  inline T prefix##mul_rn(T a, T b) { return gpubridge::host::detail::unfused(a * b); } \
  inline T prefix##div_rn(T a, T b) { return a / b; }                                   \
  inline T prefix##rcp_rn(T x) { return 1 / x; }                                        \
  inline T prefix##sqrt_rn(T x) { return sqrt(x); }
GPUBRIDGE_ARITHMETIC(__f, float)
GPUBRIDGE_ARITHMETIC(__d, double)
#undef GPUBRIDGE_ARITHMETIC

#endif  // GPUBRIDGE_HOST_INTRINSICS_H_
