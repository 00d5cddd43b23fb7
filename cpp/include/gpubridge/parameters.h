// The types that an op's parameters may have: how each is declared to Rust, and read from a call.
#pragma once

#include <optional>
#include <string_view>

#include "gpubridge/outputs.h"

namespace gpubridge {
namespace detail {

// Scalars. Each specialisation has `kDeclaration`, `read`, and `width`: how many values it takes.
template <class T>
struct Parameter {
  static constexpr gpubridge_parameter kDeclaration{nullptr, GPUBRIDGE_SCALAR, 0,
                                                    Elements<T>::kMask, kAnyRank};
  static size_t width(const gpubridge_value*) { return 1; }
  static T read(gpubridge_call*, const gpubridge_value* value) {
    return *static_cast<const T*>(value->data);
  }
};

template <>
struct Parameter<std::string_view> {
  static constexpr gpubridge_parameter kDeclaration{nullptr, GPUBRIDGE_TEXT, 0, 0, kAnyRank};
  static size_t width(const gpubridge_value*) { return 1; }
  static std::string_view read(gpubridge_call*, const gpubridge_value* value) {
    return {static_cast<const char*>(value->data), value->size};
  }
};

template <>
struct Parameter<std::string> : Parameter<std::string_view> {
  static std::string read(gpubridge_call* call, const gpubridge_value* value) {
    return std::string(Parameter<std::string_view>::read(call, value));
  }
};

template <gpubridge_role Role, class T, int Rank, bool Strided>
struct Parameter<Tensor<Role, T, Rank, Strided>> {
  static constexpr gpubridge_parameter kDeclaration{
      nullptr, Role, Strided ? uint32_t{GPUBRIDGE_STRIDED} : 0, Elements<T>::kMask, Rank};
  static size_t width(const gpubridge_value*) { return 1; }
  static auto read(gpubridge_call*, const gpubridge_value* value) {
    return Tensor<Role, T, Rank, Strided>(*value);
  }
};

template <class T>
struct Parameter<BoundedOut<T>> {
  static constexpr gpubridge_parameter kDeclaration{nullptr, GPUBRIDGE_BOUNDED, 0,
                                                    Elements<T>::kMask, kAnyRank};
  static size_t width(const gpubridge_value*) { return 2; }
  static auto read(gpubridge_call*, const gpubridge_value* values) {
    return BoundedOut<T>(values[0], values[1]);
  }
};

template <class T, int Rank>
struct Parameter<Returned<T, Rank>> {
  static constexpr gpubridge_parameter kDeclaration{nullptr, GPUBRIDGE_RETURNED, 0,
                                                    Elements<T>::kMask, Rank};
  static size_t width(const gpubridge_value*) { return 1; }
  static auto read(gpubridge_call* call, const gpubridge_value* value) {
    return Returned<T, Rank>(call, value);
  }
};

template <class T>
constexpr gpubridge_parameter wrap(uint32_t flag) {
  gpubridge_parameter declaration = Parameter<T>::kDeclaration;
  static_assert(!(Parameter<T>::kDeclaration.flags & (GPUBRIDGE_OPTIONAL | GPUBRIDGE_VARIADIC)),
                "gpubridge: lists and optionals do not nest");
  declaration.flags |= flag;
  return declaration;
}

template <class T>
struct Parameter<std::optional<T>> {
  static constexpr gpubridge_parameter kDeclaration = wrap<T>(GPUBRIDGE_OPTIONAL);
  static size_t width(const gpubridge_value* value) {
    return value->present ? Parameter<T>::width(value) : 1;
  }
  static std::optional<T> read(gpubridge_call* call, const gpubridge_value* value) {
    if (!value->present) return std::nullopt;
    return Parameter<T>::read(call, value);
  }
};

}  // namespace detail

// Any number of arguments of one kind, such as `List<In<float>>`: an array or a Vec in Rust.
template <class T>
class List {
 public:
  struct Iterator {
    T operator*() const { return (*list)[index]; }
    void operator++() { ++index; }
    bool operator!=(const Iterator& other) const { return index != other.index; }
    const List* list;
    size_t index;
  };

  List(gpubridge_call* call, const gpubridge_value* header) : call_(call), header_(header) {}

  size_t size() const { return header_->size; }
  bool empty() const { return size() == 0; }
  T operator[](size_t index) const {
    using Item = detail::Parameter<T>;
    return Item::read(call_, header_ + 1 + index * Item::width(nullptr));
  }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

 private:
  gpubridge_call* call_;
  const gpubridge_value* header_;
};

namespace detail {

template <class T>
struct Parameter<List<T>> {
  static constexpr gpubridge_parameter kDeclaration = wrap<T>(GPUBRIDGE_VARIADIC);
  static size_t width(const gpubridge_value* header) {
    return 1 + header->size * Parameter<T>::width(nullptr);
  }
  static auto read(gpubridge_call* call, const gpubridge_value* header) {
    return List<T>(call, header);
  }
};

}  // namespace detail
}  // namespace gpubridge
