// Handles are numbers that are never reused, so the use of a dead one is always caught.
#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <type_traits>

#include "core/error.h"

namespace standin {

using Handle = uint64_t;

Handle new_handle();

// A vendor's opaque pointer as a Handle or an address.
inline uint64_t raw(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Stores the handle or address from `make`, which is not called if `out` is null.
template <class T, class Make>
void give(T* out, Make make) {
  T& slot = deref(out);
  if constexpr (std::is_pointer_v<T>) {
    slot = reinterpret_cast<T>(make());
  } else {
    slot = make();
  }
}

template <class T>
class Registry {
 public:
  explicit Registry(const char* noun) : noun_(noun) {}

  Handle add(std::shared_ptr<T> object) {
    return live_.emplace(new_handle(), std::move(object)).first->first;
  }

  // A real driver would follow a dead handle into freed memory, hence the violation.
  const std::shared_ptr<T>& at(Handle handle, Error error = Error::kInvalidHandle) const {
    const auto found = live_.find(handle);
    if (found != live_.end()) return found->second;
    if (handle != 0) violation(hex(handle) + " is not a live " + noun_);
    throw Rejection{error, "the handle is null, destroyed or of another kind"};
  }

  void remove(Handle handle, Error error = Error::kInvalidHandle) {
    at(handle, error);
    live_.erase(handle);
  }

  template <class Predicate>
  void remove_if(Predicate doomed) {
    for (auto it = live_.begin(); it != live_.end();) {
      it = doomed(*it->second) ? live_.erase(it) : std::next(it);
    }
  }

  bool contains(Handle handle) const { return live_.count(handle) != 0; }
  size_t size() const { return live_.size(); }

 private:
  const char* noun_;
  std::map<Handle, std::shared_ptr<T>> live_;
};

}  // namespace standin
