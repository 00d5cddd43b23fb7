// Counters through which a test watches and holds up C++. conformance/ops/probe.rs owns them.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

struct Probe {
  static Probe& at(size_t address) { return *reinterpret_cast<Probe*>(address); }

  // Stays until the test opens the probe.
  void linger() {
    ++entered;
    while (!is_open) std::this_thread::sleep_for(std::chrono::microseconds(200));
    ++left;
  }

  std::atomic<uint64_t> alive, entered, left, is_open;
};

// Counts as alive for as long as it exists.
class Witness {
 public:
  explicit Witness(size_t address) : probe(Probe::at(address)) { ++probe.alive; }
  Witness(const Witness&) = delete;
  ~Witness() { --probe.alive; }

  Probe& probe;
};
