// Stacks, and the switch between them.
#ifndef GPUBRIDGE_HOST_FIBER_H_
#define GPUBRIDGE_HOST_FIBER_H_

#include <sys/mman.h>

#include <cstddef>
#include <stdexcept>

#ifdef __has_feature
#define GPUBRIDGE_HAS_FEATURE(name) __has_feature(name)
#else
#define GPUBRIDGE_HAS_FEATURE(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || GPUBRIDGE_HAS_FEATURE(address_sanitizer)
#define GPUBRIDGE_ASAN 1
#include <sanitizer/asan_interface.h>
#elif defined(__SANITIZE_THREAD__) || GPUBRIDGE_HAS_FEATURE(thread_sanitizer)
#define GPUBRIDGE_TSAN 1
#include <sanitizer/tsan_interface.h>
#endif
#undef GPUBRIDGE_HAS_FEATURE

// For everything between a kernel and the switch. Inlined, the switch saves only live registers,
// and no fiber returns from a call that another made, which the processor would mispredict.
#define GPUBRIDGE_INLINE __attribute__((always_inline)) inline

#pragma GCC visibility push(hidden)
namespace gpubridge::host::detail {

// A place where execution can be resumed. It has a stack of its own after `create`; otherwise it
// stands for the thread that called `adopt_thread`.
class Fiber {
 public:
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  ~Fiber() {
    if (!mapping_) return;
#if defined(GPUBRIDGE_ASAN)
    __asan_unpoison_memory_region(mapping_ + kGuardBytes, kStackBytes);
#elif defined(GPUBRIDGE_TSAN)
    __tsan_destroy_fiber(tsan_fiber_);
#endif
    munmap(mapping_, kGuardBytes + kStackBytes);
  }

  // The first switch to this fiber calls `entry`, which calls `landed` and never returns.
  // Fibers that run in turn should have consecutive `ordinal`s.
  void create(void (*entry)(), size_t ordinal) {
    void* mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping != MAP_FAILED && mprotect(mapping, kGuardBytes, PROT_NONE) != 0) {
      munmap(mapping, kGuardBytes + kStackBytes);
      mapping = MAP_FAILED;
    }
    if (mapping == MAP_FAILED) {
      throw std::runtime_error(
          "cannot map a stack for a kernel's thread; use smaller blocks, or raise "
          "vm.max_map_count or the limit on address space");
    }
    mapping_ = static_cast<char*>(mapping);
    // Staggered, or the tops of all stacks would compete for the same few cache sets.
    char* top = mapping_ + kGuardBytes + kStackBytes - ordinal * 5 % 64 * 64;
    registers_ = {top - kReturnAddressBytes, nullptr, reinterpret_cast<void*>(entry)};
#if defined(GPUBRIDGE_ASAN)
    bottom_ = mapping_ + kGuardBytes;
    bytes_ = kStackBytes;
#elif defined(GPUBRIDGE_TSAN)
    tsan_fiber_ = __tsan_create_fiber(0);
#endif
  }

  void adopt_thread() {
#ifdef GPUBRIDGE_TSAN
    tsan_fiber_ = __tsan_get_current_fiber();
#endif
  }

  // Suspends this fiber, which is the running one, until another switches to it.
  GPUBRIDGE_INLINE void switch_to(Fiber& next) {
    if (&next == this) return;
#if defined(GPUBRIDGE_ASAN)
    next.previous_ = this;
    __sanitizer_start_switch_fiber(&fake_stack_, next.bottom_, next.bytes_);
#elif defined(GPUBRIDGE_TSAN)
    __tsan_switch_to_fiber(next.tsan_fiber_, 0);
#endif
    exchange(&registers_, &next.registers_);
    landed();
  }

  GPUBRIDGE_INLINE void landed() {
#ifdef GPUBRIDGE_ASAN
    __sanitizer_finish_switch_fiber(fake_stack_, &previous_->bottom_, &previous_->bytes_);
#endif
  }

 private:
  // A GPU thread may have 512 KiB of local memory; the rest is for the C library. The odd number
  // of 4 KiB pages spreads neighbouring stacks over the TLB's sets.
  static constexpr size_t kStackBytes = (512 + 68) * 1024;
  static constexpr size_t kGuardBytes = 64 * 1024;

  // Every other register is declared clobbered, so the compiler saves those that matter.
  struct Registers {
    void* stack;
    void* frame;
    void* resume;
  };

  // clang-format off
#if defined(__x86_64__)
  static constexpr size_t kReturnAddressBytes = 8;  // left zero, which ends a backtrace

  GPUBRIDGE_INLINE static void exchange(Registers* from, Registers* to) {
    asm volatile(
        "leaq 1f(%%rip), %%rax\n"
        "movq %%rsp, (%0)\n"
        "movq %%rbp, 8(%0)\n"
        "movq %%rax, 16(%0)\n"
        "movq (%1), %%rsp\n"
        "movq 8(%1), %%rbp\n"
        "jmpq *16(%1)\n"
        "1: endbr64\n"
        : "+D"(from), "+S"(to)
        :
        : "memory", "cc", "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
          "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
          "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
#ifdef __AVX512F__
          "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25",
          "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5",
          "k6", "k7",
#endif
#ifdef __APX_F__
          "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28",
          "r29", "r30", "r31",
#endif
          "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)");
  }
#elif defined(__aarch64__)
  static constexpr size_t kReturnAddressBytes = 0;

  GPUBRIDGE_INLINE static void exchange(Registers* from, Registers* to) {
    register Registers* x0 asm("x0") = from;
    register Registers* x1 asm("x1") = to;
    asm volatile(
        "mov x2, sp\n"
        "adr x16, 1f\n"
        "stp x2, x29, [%0]\n"
        "str x16, [%0, #16]\n"
        "ldp x2, x29, [%1]\n"
        "ldr x16, [%1, #16]\n"
        "mov sp, x2\n"
        "mov x30, xzr\n"  // ends a new fiber's backtrace
        "br x16\n"
        "1: hint #36\n"  // bti j
        : "+r"(x0), "+r"(x1)
        :
        : "memory", "cc", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
          "x13", "x14", "x15", "x16", "x17", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
          "x27", "x28", "x30",
#ifndef __APPLE__
          "x18",
#endif
#ifdef __ARM_FEATURE_SVE
          "p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13",
          "p14", "p15",
#endif
          "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13",
          "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26",
          "v27", "v28", "v29", "v30", "v31");
  }
#else
#error "The host platform runs kernels on x86-64 and AArch64 only."
#endif
  // clang-format on

  Registers registers_{};
  char* mapping_ = nullptr;
#if defined(GPUBRIDGE_ASAN)
  const void* bottom_ = nullptr;
  size_t bytes_ = 0;
  void* fake_stack_ = nullptr;
  Fiber* previous_ = nullptr;  // only its successor learns the bounds of a thread's own stack
#elif defined(GPUBRIDGE_TSAN)
  void* tsan_fiber_ = nullptr;
#endif
};

}  // namespace gpubridge::host::detail
#pragma GCC visibility pop

#endif  // GPUBRIDGE_HOST_FIBER_H_
