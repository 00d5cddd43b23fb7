#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "core/executor.h"

namespace gpubridge::host_platform {

using Clock = std::chrono::steady_clock;

// Sleeping and waking cost more than most waits last, so threads look for a moment first.
template <class Condition>
bool holds_soon(Condition&& condition) {
  const auto deadline = Clock::now() + std::chrono::microseconds(30);
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

// The first failure of a device's queued work. As on a GPU, later work is skipped and waits fail.
class Fault {
 public:
  void raise(const char* cause) {
    std::call_once(once_, [&] {
      cause_ = cause;
      raised_.store(true, std::memory_order_release);
    });
  }
  // Skips the work if there has been a fault, and raises one if it throws.
  template <class Function>
  void run(Function&& work, bool even_after_fault = false) {
    try {
      if (even_after_fault || !is_raised()) work();
    } catch (const std::exception& error) {
      raise(error.what());
    }
  }
  bool is_raised() const { return raised_.load(std::memory_order_acquire); }
  void check() const {
    if (is_raised()) throw Error(GPUBRIDGE_DEVICE_FAULT, cause_);
  }

 private:
  std::once_flag once_;
  std::atomic<bool> raised_{false};
  std::string cause_;
};

// A point in a stream's queue.
class Signal {
 public:
  void set() {
    time_ = Clock::now();
    {
      std::lock_guard lock(mutex_);
      set_.store(true, std::memory_order_release);
    }
    changed_.notify_all();
  }
  bool is_set() const { return set_.load(std::memory_order_acquire); }
  void wait() {
    if (holds_soon([&] { return is_set(); })) return;
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_set(); });
  }
  Clock::time_point time() const { return time_; }

 private:
  std::atomic<bool> set_{false};
  Clock::time_point time_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

class Event : public core::Event {
 public:
  explicit Event(const Fault& fault) : fault(fault) {}

  bool is_complete() const override {
    if (!signal->is_set()) return false;
    fault.check();
    return true;
  }
  void synchronize() const override {
    signal->wait();
    fault.check();
  }
  double seconds_since(const core::Event& start) const override {
    const auto elapsed = signal->time() - static_cast<const Event&>(start).signal->time();
    return std::chrono::duration<double>(elapsed).count();
  }

  const Fault& fault;
  // Replaced by each recording, so that a queued wait keeps the one that it was given.
  std::shared_ptr<Signal> signal;
};

}  // namespace gpubridge::host_platform
