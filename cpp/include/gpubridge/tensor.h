// The memory that an op receives. Rust has checked the type, rank and layout that each declares.
#pragma once

#include <string>

#include "gpubridge/dtype.h"
#include "gpubridge/error.h"

namespace gpubridge {

inline constexpr int kAnyRank = -1;

// A tensor's address, shape and strides by value, to pass to a kernel.
template <class T, int Rank>
struct Accessor {
  T* data;
  int64_t shape[Rank];
  int64_t strides[Rank];

  template <class... Indices>
  __host__ __device__ T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == Rank, "gpubridge: give one index for each axis");
    int64_t offset = 0;
    int axis = 0;
    ((offset += static_cast<int64_t>(indices) * strides[axis++]), ...);
    return data[offset];
  }
};

// Use it through the aliases below. A plain Rust buffer is a tensor of rank 1. The shape lasts
// until the body returns; queued work keeps `data()` or an `accessor()`.
template <gpubridge_role Role, class T, int Rank, bool Strided>
class Tensor {
  static constexpr bool kIsReadOnly = Role == GPUBRIDGE_IN || Role == GPUBRIDGE_HOST_IN;
  using Plain = typename detail::Elements<T>::Type;

 public:
  // `void` if the type is chosen at run time.
  using Element = std::conditional_t<kIsReadOnly, const Plain, Plain>;

  explicit Tensor(const gpubridge_value& value) : value_(value) {}
  // Memory of the op's own, to hand to `Context::gemm` or `Context::copy`.
  Tensor(Element* data, size_t size)
      : value_{const_cast<Plain*>(data), size, nullptr, nullptr, dtype_of<Plain>(), 1, 1} {}

  Element* data() const { return static_cast<Element*>(value_.data); }
  size_t size() const { return value_.size; }
  bool empty() const { return size() == 0; }
  DType dtype() const { return static_cast<DType>(value_.dtype); }
  size_t size_bytes() const { return size() * size_of(dtype()); }

  int rank() const { return value_.rank; }
  // A negative axis counts from the last.
  int64_t shape(int axis) const {
    const int index = resolve(axis);
    return value_.shape ? value_.shape[index] : static_cast<int64_t>(size());
  }
  // In elements.
  int64_t stride(int axis) const {
    const int index = resolve(axis);
    return value_.strides ? value_.strides[index] : 1;
  }

  auto accessor() const {
    static_assert(Rank > 0, "gpubridge: an accessor needs a declared rank");
    Accessor<Element, Rank> accessor{data(), {}, {}};
    for (int axis = 0; axis < Rank; ++axis) {
      accessor.shape[axis] = shape(axis);
      accessor.strides[axis] = stride(axis);
    }
    return accessor;
  }

  // Throws unless the elements are `U`s.
  template <class U>
  Tensor<Role, U, Rank, Strided> as() const {
    if (dtype() != dtype_of<U>()) {
      throw Error(GPUBRIDGE_INVALID_ARGUMENT, std::string("expected a tensor of ") +
                                                  name_of(dtype_of<U>()) + ", got one of " +
                                                  name_of(dtype()));
    }
    return Tensor<Role, U, Rank, Strided>(value_);
  }

  // Calls `visitor` with this tensor as whichever of its declared types it has.
  template <class Visitor>
  void visit(Visitor&& visitor) const {
    detail::Elements<T>::visit(dtype(), [&](auto* type) {
      visitor(Tensor<Role, std::remove_pointer_t<decltype(type)>, Rank, Strided>(value_));
    });
  }

  // For host memory.
  Element* begin() const {
    static_assert(Role == GPUBRIDGE_HOST_IN || Role == GPUBRIDGE_HOST_OUT,
                  "gpubridge: only queued work may touch device memory");
    return data();
  }
  Element* end() const { return begin() + size(); }
  decltype(auto) operator[](size_t index) const { return begin()[index]; }

  const gpubridge_value& value() const { return value_; }

 private:
  int resolve(int axis) const {
    if (axis < -rank() || axis >= rank()) {
      throw Error(GPUBRIDGE_INVALID_ARGUMENT, "a tensor of rank " + std::to_string(rank()) +
                                                  " has no axis " + std::to_string(axis));
    }
    return axis < 0 ? axis + rank() : axis;
  }

  gpubridge_value value_;
};

// Contiguous, row-major device memory.
template <class T = Any, int Rank = kAnyRank>
using In = Tensor<GPUBRIDGE_IN, T, Rank, false>;
template <class T = Any, int Rank = kAnyRank>
using Out = Tensor<GPUBRIDGE_OUT, T, Rank, false>;
template <class T = Any, int Rank = kAnyRank>
using InOut = Tensor<GPUBRIDGE_IN_OUT, T, Rank, false>;

// Device memory with any strides. The elements of one that is written do not overlap.
template <class T = Any, int Rank = kAnyRank>
using StridedIn = Tensor<GPUBRIDGE_IN, T, Rank, true>;
template <class T = Any, int Rank = kAnyRank>
using StridedOut = Tensor<GPUBRIDGE_OUT, T, Rank, true>;
template <class T = Any, int Rank = kAnyRank>
using StridedInOut = Tensor<GPUBRIDGE_IN_OUT, T, Rank, true>;

// A Rust slice. Only the body may touch it, never queued work.
template <class T = Any>
using HostIn = Tensor<GPUBRIDGE_HOST_IN, T, kAnyRank, false>;
template <class T = Any>
using HostOut = Tensor<GPUBRIDGE_HOST_OUT, T, kAnyRank, false>;

}  // namespace gpubridge
