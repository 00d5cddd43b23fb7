// The named values that a plugin's constructor receives.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "gpubridge/tensor.h"

namespace gpubridge {

// An attribute that the constructor never asks for is an error, which catches a misspelt name.
class Attributes {
 public:
  Attributes(const gpubridge_attribute* attributes, size_t count)
      : attributes_(attributes), count_(count) {}

  bool has(std::string_view name) const { return find(name) != nullptr; }

  // `T` is a number, bool, std::string, or a std::vector of one of those. A number must fit.
  template <class T>
  T get(std::string_view name) const {
    return read(require(name), static_cast<T*>(nullptr));
  }
  template <class T>
  T get(std::string_view name, T otherwise) const {
    return has(name) ? get<T>(name) : otherwise;
  }
  std::string get(std::string_view name, const char* otherwise) const {
    return get<std::string>(name, otherwise);
  }

  // Lasts until the constructor returns.
  HostIn<uint8_t> bytes(std::string_view name) const {
    const gpubridge_attribute& attribute = require(name);
    if (attribute.kind != GPUBRIDGE_BYTES) mismatch(attribute, "bytes");
    return HostIn<uint8_t>(attribute.value);
  }

  // Lasts, with its shape, as long as the instance.
  template <class T = Any, int Rank = kAnyRank>
  In<T, Rank> weight(std::string_view name) const {
    const gpubridge_attribute& attribute = require(name);
    constexpr uint32_t accepted = detail::Elements<T>::kMask;
    if (attribute.kind == GPUBRIDGE_WEIGHT && (accepted >> attribute.value.dtype & 1) &&
        (Rank == kAnyRank || Rank == attribute.value.rank)) {
      return In<T, Rank>(attribute.value);
    }
    std::string types;
    for (int dtype = 0; dtype < GPUBRIDGE_DTYPE_COUNT && !std::is_same_v<T, Any>; ++dtype) {
      if (accepted >> dtype & 1)
        types += (types.empty() ? " of " : " or ") + std::string(name_of(DType(dtype)));
    }
    mismatch(attribute,
             "a weight" + types + (Rank == kAnyRank ? "" : " with rank " + std::to_string(Rank)));
  }

  void check_all_asked() const {
    for (size_t i = 0; i < count_; ++i) {
      if (was_asked(attributes_[i].name)) continue;
      fail(attributes_[i].name, "is not one that this plugin reads; it reads: " + join(asked_));
    }
  }

 private:
  bool was_asked(std::string_view name) const {
    return std::find(asked_.begin(), asked_.end(), name) != asked_.end();
  }

  static std::string join(const std::vector<std::string>& names) {
    std::string list;
    for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
    return names.empty() ? "none" : list;
  }

  const gpubridge_attribute* find(std::string_view name) const {
    if (!was_asked(name)) asked_.emplace_back(name);
    for (size_t i = 0; i < count_; ++i) {
      if (name == attributes_[i].name) return &attributes_[i];
    }
    return nullptr;
  }

  const gpubridge_attribute& require(std::string_view name) const {
    if (const gpubridge_attribute* attribute = find(name)) return *attribute;
    std::vector<std::string> given;
    for (size_t i = 0; i < count_; ++i) given.emplace_back(attributes_[i].name);
    fail(name, "is missing; given: " + join(given));
  }

  template <class T>
  static T read(const gpubridge_attribute& attribute, T*) {
    if (attribute.is_list) mismatch(attribute, "a single value");
    return element<T>(attribute, 0);
  }

  template <class T>
  static std::vector<T> read(const gpubridge_attribute& attribute, std::vector<T>*) {
    if (!attribute.is_list) mismatch(attribute, "a list");
    std::vector<T> list;
    for (size_t i = 0; i < attribute.value.size; ++i) list.push_back(element<T>(attribute, i));
    return list;
  }

  template <class T>
  static T element(const gpubridge_attribute& attribute, size_t index) {
    const void* data = attribute.value.data;
    if constexpr (std::is_same_v<T, std::string>) {
      if (attribute.kind != GPUBRIDGE_STRINGS) mismatch(attribute, "a string");
      const gpubridge_value& text = static_cast<const gpubridge_value*>(data)[index];
      return std::string(static_cast<const char*>(text.data), text.size);
    } else if constexpr (std::is_floating_point_v<T>) {
      if (attribute.kind == GPUBRIDGE_INTEGERS) return T(static_cast<const int64_t*>(data)[index]);
      if (attribute.kind != GPUBRIDGE_FLOATS) mismatch(attribute, "a number");
      const double number = static_cast<const double*>(data)[index];
      if (std::isfinite(number) && std::fabs(number) > std::numeric_limits<T>::max()) {
        fail(attribute.name, std::string("does not fit in ") + name_of(dtype_of<T>()));
      }
      return static_cast<T>(number);
    } else {
      static_assert(std::is_integral_v<T>, "gpubridge: not a type that attributes have");
      if (attribute.kind != GPUBRIDGE_INTEGERS) mismatch(attribute, "an integer");
      const int64_t number = static_cast<const int64_t*>(data)[index];
      if (static_cast<int64_t>(static_cast<T>(number)) != number ||
          (std::is_unsigned_v<T> && number < 0)) {
        fail(attribute.name,
             "is " + std::to_string(number) + ", which does not fit in " + name_of(dtype_of<T>()));
      }
      return static_cast<T>(number);
    }
  }

  [[noreturn]] static void mismatch(const gpubridge_attribute& attribute,
                                    const std::string& expected) {
    constexpr const char* single[] = {"an integer", "a float", "a string", "bytes", "a weight"};
    constexpr const char* lists[] = {"a list of integers", "a list of floats", "a list of strings"};
    std::string given = (attribute.is_list ? lists : single)[attribute.kind];
    if (attribute.kind == GPUBRIDGE_WEIGHT) {
      given += std::string(" of ") + name_of(DType(attribute.value.dtype)) + " with rank " +
               std::to_string(attribute.value.rank);
    }
    fail(attribute.name, "should be " + expected + ", but is " + given);
  }

  [[noreturn]] static void fail(std::string_view name, const std::string& problem) {
    throw Error(GPUBRIDGE_INVALID_ARGUMENT, "attribute `" + std::string(name) + "` " + problem);
  }

  const gpubridge_attribute* attributes_;
  size_t count_;
  mutable std::vector<std::string> asked_;
};

}  // namespace gpubridge
