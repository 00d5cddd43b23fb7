#include "core/machine.h"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "core/calls.h"
#include "core/config.h"

namespace standin {
namespace {

constexpr int kViolationExitStatus = 70;

Machine* build_machine() {
  auto* built = new Machine;
  for (int ordinal = 0; ordinal < config().devices; ++ordinal) {
    Device& device = built->devices.emplace_back(Device{ordinal, nullptr});
    const Handle handle = new_handle();
    device.primary = &built->contexts.emplace(handle, Context{handle, &device}).first->second;
  }
  return built;
}

// Runs after the program's exit handlers and static destructors, so it sees their misuse too.
__attribute__((destructor)) void report_violations() {
  const std::lock_guard lock(machine_mutex());
  if (machine().violations.empty() || config().allow_violations) return;
  for (const std::string& message : machine().violations) {
    std::fprintf(stderr, "stand-in: violation: %s\n", message.c_str());
  }
  std::fflush(nullptr);
  std::_Exit(kViolationExitStatus);
}

}  // namespace

// Never destroyed: other threads may still be calling while the process ends.
Machine& machine() {
  static Machine* const instance = build_machine();
  return *instance;
}

Handle new_handle() {
  static Handle last = 0x5700'0000'0000;
  return last += 16;
}

void violation(const std::string& message) {
  machine().violations.push_back(current_call() + (": " + message));
  if (config().trace) {
    std::fprintf(stderr, "stand-in: violation: %s\n", machine().violations.back().c_str());
  }
}

std::string hex(uint64_t value) {
  char text[19];
  std::snprintf(text, sizeof text, "0x%" PRIx64, value);
  return text;
}

}  // namespace standin
