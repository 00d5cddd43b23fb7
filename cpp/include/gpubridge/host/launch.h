// Turns a kernel and its arguments into a task for a host stream.
#ifndef GPUBRIDGE_HOST_LAUNCH_H_
#define GPUBRIDGE_HOST_LAUNCH_H_

#include <gpubridge/abi.h>
#include <gpubridge/host/block.h>
#include <gpubridge/host/grid.h>
#include <gpubridge/host/task.h>

#include <atomic>
#include <cstring>
#include <new>
#include <utility>

#pragma GCC visibility push(hidden)
namespace gpubridge::host {
namespace detail {

// Lends a worker a `Block`, with the stacks that it mapped in earlier launches, and dynamic shared
// memory. Idle blocks belong to the library and not to threads, whose destructors would keep it
// from being unloaded.
class Lease {
 public:
  explicit Lease(size_t shared_bytes)
      : shared_{shared_bytes ? operator new(shared_bytes, kSharedAlignment) : nullptr},
        block_(take()) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    if (!reusable_ || !keep(block_)) delete block_;
  }

  void run(Grid& grid, BoundKernel kernel) {
    reusable_ = block_->run(grid, kernel, shared_.memory);
  }

 private:
  static constexpr std::align_val_t kSharedAlignment{128};

  struct Shared {
    ~Shared() { operator delete(memory, kSharedAlignment); }
    void* memory;
  };

  // Runs at exit or unloading. It leaves the slots usable, as kernels may still be running at exit.
  struct Cleanup {
    ~Cleanup() {
      while (Block* block = take_idle()) delete block;
    }
  };

  static Block* take() {
    static Cleanup cleanup;
    Block* block = take_idle();
    return block ? block : new Block;
  }

  static Block* take_idle() {
    for (auto& slot : idle_) {
      if (Block* block = slot.load() ? slot.exchange(nullptr) : nullptr) {
        idle_stacks_ -= block->stacks();
        return block;
      }
    }
    return nullptr;
  }

  static bool keep(Block* block) {
    const unsigned stacks = block->stacks();
    if ((idle_stacks_ += stacks) <= kStackBudget) {
      for (auto& slot : idle_) {
        Block* empty = nullptr;
        if (slot.compare_exchange_strong(empty, block)) return true;
      }
    }
    idle_stacks_ -= stacks;
    return false;
  }

  static inline std::atomic<Block*> idle_[256] = {};
  static inline std::atomic<unsigned> idle_stacks_{0};

  Shared shared_;
  Block* block_;
  bool reusable_ = false;
};

inline void run_grid(const gpubridge_grid& shape, const gpubridge_host& host, BoundKernel kernel) {
  Grid grid(shape, host);
  Threads(host).parallel_for(grid.workers(), [&](size_t) {
    try {
      Lease(shape.shared_bytes).run(grid, kernel);
    } catch (const std::bad_alloc&) {
      throw std::runtime_error("there is no memory to run a kernel's block");
    }
  });
  grid.throw_if_failed();
}

// One instance serves all kernels with the same parameters.
template <class... Params>
struct Launcher {
  static gpubridge_host_task task(void (*kernel)(Params...), const gpubridge_grid& shape,
                                  Params... arguments) {
    auto call = [=] { kernel(arguments...); };
    using Call = decltype(call);
    return make_task([shape, call](const gpubridge_host& host) {
      auto thunk = [](const void* erased) { (*static_cast<const Call*>(erased))(); };
      run_grid(shape, host, {thunk, &call});
    });
  }

  template <size_t... I>
  static gpubridge_host_task raw_task(void (*kernel)(Params...), const gpubridge_grid& shape,
                                      [[maybe_unused]] void** parameters,
                                      std::index_sequence<I...>) {
    return task(kernel, shape, read<Params>(parameters[I])...);
  }

  // As for a GPU's driver, a parameter is only bytes, and need not be aligned.
  template <class T>
  static T read(const void* parameter) {
    alignas(T) unsigned char bytes[sizeof(T)];
    std::memcpy(bytes, parameter, sizeof(T));
    return *std::launder(reinterpret_cast<T*>(bytes));
  }
};

}  // namespace detail

/// A task that runs `kernel` on copies of `args`. `grid` is not empty and has at most 1024 threads
/// a block. The kernel must be part of the same program or shared library as its caller.
template <class... Params, class... Args>
gpubridge_host_task kernel_task(void (*kernel)(Params...), const gpubridge_grid& grid,
                                Args&&... args) {
  static_assert(sizeof...(Params) == sizeof...(Args),
                "pass one argument for each of the kernel's parameters");
  return detail::Launcher<Params...>::task(kernel, grid, std::forward<Args>(args)...);
}

/// The same for an array of pointers to the arguments. `state` is null if there is no memory.
template <class... Params>
gpubridge_host_task raw_kernel_task(void (*kernel)(Params...), const gpubridge_grid& grid,
                                    void** parameters) noexcept {
  try {
    return detail::Launcher<Params...>::raw_task(kernel, grid, parameters,
                                                 std::index_sequence_for<Params...>());
  } catch (...) {
    return {};
  }
}

}  // namespace gpubridge::host
#pragma GCC visibility pop

#endif  // GPUBRIDGE_HOST_LAUNCH_H_
