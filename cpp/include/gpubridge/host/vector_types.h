// CUDA's vector types, with its sizes and alignments.
#ifndef GPUBRIDGE_HOST_VECTOR_TYPES_H_
#define GPUBRIDGE_HOST_VECTOR_TYPES_H_

// Kernels load arrays of scalars through pointers to vectors, hence `may_alias`.
#define GPUBRIDGE_VECTOR(alignment) struct __attribute__((may_alias, aligned(alignment)))
#define GPUBRIDGE_VECTORS(name, T)                                                \
  GPUBRIDGE_VECTOR(sizeof(T)) name##1 { T x; };                                   \
  GPUBRIDGE_VECTOR(2 * sizeof(T)) name##2 { T x, y; };                            \
  GPUBRIDGE_VECTOR(sizeof(T)) name##3 { T x, y, z; };                             \
  GPUBRIDGE_VECTOR(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  constexpr name##1 make_##name##1(T x) { return {x}; }                           \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                   \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }           \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

GPUBRIDGE_VECTORS(char, signed char)
GPUBRIDGE_VECTORS(uchar, unsigned char)
GPUBRIDGE_VECTORS(short, short)
GPUBRIDGE_VECTORS(ushort, unsigned short)
GPUBRIDGE_VECTORS(int, int)
GPUBRIDGE_VECTORS(uint, unsigned)
GPUBRIDGE_VECTORS(long, long)
GPUBRIDGE_VECTORS(ulong, unsigned long)
GPUBRIDGE_VECTORS(longlong, long long)
GPUBRIDGE_VECTORS(ulonglong, unsigned long long)
GPUBRIDGE_VECTORS(float, float)
GPUBRIDGE_VECTORS(double, double)

#undef GPUBRIDGE_VECTORS
#undef GPUBRIDGE_VECTOR

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned nx = 1, unsigned ny = 1, unsigned nz = 1) : x(nx), y(ny), z(nz) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

#endif  // GPUBRIDGE_HOST_VECTOR_TYPES_H_
