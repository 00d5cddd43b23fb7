#pragma once

#include "gpu/executor.h"

namespace gpubridge::gpu {

class Event : public core::Event {
 public:
  Event(const Executor& executor, bool timed);
  ~Event() override {
    if (is_owned_) executor_.destroy(executor_.api.event_destroy, handle_);
  }

  EventHandle handle() const { return handle_; }

  bool is_complete() const override;
  void synchronize() const override;
  double seconds_since(const core::Event& start) const override;

 protected:
  Event(const Executor& executor, EventHandle borrowed)
      : executor_(executor), handle_(borrowed), is_owned_(false) {}

  const Executor& executor_;

 private:
  EventHandle handle_ = nullptr;
  bool is_owned_ = true;
};

class Stream : public core::Stream {
 public:
  enum Ownership { kOwned, kBorrowed };

  Stream(const Executor& executor, StreamHandle handle, Ownership ownership)
      : executor_(executor), api_(executor.api), handle_(handle), ownership_(ownership) {}
  ~Stream() override;

  StreamHandle handle() const { return handle_; }

  size_t native() const override { return reinterpret_cast<size_t>(handle_); }
  void record(core::Event& event) const override;
  void wait(const core::Event& event) const override;
  void synchronize() const override;
  void copy(core::Address to, core::Address from, size_t bytes) const override;
  void copy_between(core::Address to, const core::Executor& to_device, core::Address from,
                    const core::Executor& from_device, size_t bytes) const override;
  void fill(core::Address to, uint32_t pattern, size_t width, size_t count) const override;
  void launch(const core::Kernel& kernel, const gpubridge_grid& grid,
              rust::Slice<const size_t> parameters) const override;
  void begin_capture() const override;
  std::unique_ptr<core::CommandBuffer> end_capture() const override;
  void replay(const core::CommandBuffer& commands) const override;

 private:
  const Executor& executor_;
  const Driver& api_;
  StreamHandle handle_;
  Ownership ownership_;
};

}  // namespace gpubridge::gpu
