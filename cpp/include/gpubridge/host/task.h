// Turns C++ callables into tasks for a host stream.
#ifndef GPUBRIDGE_HOST_TASK_H_
#define GPUBRIDGE_HOST_TASK_H_

#include <gpubridge/abi.h>

#include <atomic>
#include <cstdio>
#include <exception>
#include <type_traits>
#include <utility>

namespace gpubridge::host {

/// The host device's threads, lent to a native body while it runs.
class Threads {
 public:
  explicit Threads(const gpubridge_host& host) : host_(&host) {}

  /// The most bodies that `parallel_for` runs at once.
  size_t count() const { return host_->threads; }

  /// Calls `body(i)` for each i below `n` and returns when all have. If one throws, those not yet
  /// begun are skipped and the first exception is thrown here.
  template <class Body>
  __attribute__((visibility("hidden"))) void parallel_for(size_t n, Body&& body) const {
    std::atomic<bool> failed{false};
    std::exception_ptr first;
    auto guarded = [&](size_t i) noexcept {
      try {
        if (!failed.load(std::memory_order_relaxed)) body(i);
      } catch (...) {
        if (!failed.exchange(true)) first = std::current_exception();
      }
    };
    if (n == 1) {
      guarded(0);
    } else if (n > 1) {
      using Guarded = decltype(guarded);
      host_->parallel_for(n, [](void* f, size_t i) { (*static_cast<Guarded*>(f))(i); }, &guarded);
    }
    if (first) std::rethrow_exception(first);
  }

 private:
  const gpubridge_host* host_;
};

#pragma GCC visibility push(hidden)
namespace detail {

inline constexpr size_t kMessageBytes = 512;

// The text of the exception being handled.
inline const char* exception_text() noexcept {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (const char* text) {
    return text;
  } catch (...) {
    return "an exception that is not a std::exception was thrown";
  }
}

// A task that calls `work(host)` and reports what it throws.
template <class Work>
gpubridge_host_task make_task(Work work) {
  struct State {
    explicit State(Work&& moved) : work(std::move(moved)) {}
    Work work;
    char message[kMessageBytes];
  };
  auto run = [](void* erased, const gpubridge_host* host) noexcept -> const char* {
    auto* state = static_cast<State*>(erased);
    try {
      state->work(*host);
      return nullptr;
    } catch (...) {
      std::snprintf(state->message, kMessageBytes, "%s", exception_text());
      return state->message;
    }
  };
  auto destroy = [](void* erased) noexcept { delete static_cast<State*>(erased); };
  return {run, destroy, new State(std::move(work))};
}

}  // namespace detail

/// A task that owns `f` and calls it, as `f(threads)` or `f()`, each time it runs.
template <class F>
gpubridge_host_task function_task(F&& f) {
  return detail::make_task([body = std::forward<F>(f)](const gpubridge_host& host) mutable {
    const Threads threads(host);
    if constexpr (std::is_invocable_v<std::decay_t<F>&, const Threads&>) {
      body(threads);
    } else {
      body();
    }
  });
}

#pragma GCC visibility pop
}  // namespace gpubridge::host

#endif  // GPUBRIDGE_HOST_TASK_H_
