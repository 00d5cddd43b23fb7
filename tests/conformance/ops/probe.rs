//! Ways to see into C++.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gpubridge::{Op, Stream, Tensor};
use gpubridge_tests::{Outcome, heap_allocations};

/// The `Probe` of plugins/probe.h.
#[derive(Default)]
#[repr(C)]
pub struct Probe {
    alive: AtomicU64,
    entered: AtomicU64,
    left: AtomicU64,
    is_open: AtomicU64,
}

impl Probe {
    /// It is never freed, since C++ may outlive the case.
    pub fn new() -> &'static Self {
        Box::leak(Box::default())
    }

    pub fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// The witnesses that exist.
    pub fn alive(&self) -> u64 {
        self.alive.load(Ordering::SeqCst)
    }

    /// The calls that have begun to linger.
    pub fn entered(&self) -> u64 {
        self.entered.load(Ordering::SeqCst)
    }

    /// The calls that have finished lingering.
    pub fn left(&self) -> u64 {
        self.left.load(Ordering::SeqCst)
    }

    /// Lets every call, now and later, go on.
    pub fn open(&self) {
        self.is_open.store(1, Ordering::SeqCst);
    }
}

/// Gives other threads time to do what they must not. A right program passes however long this is.
pub fn tempt() {
    std::thread::sleep(Duration::from_millis(50));
}

unsafe extern "C" {
    /// In plugins/heap.cc.
    safe fn cpp_heap_allocations() -> u64;
}

/// `op` takes four matrices. `allocating` makes a call in which C++ does use the heap.
pub fn assert_call_needs_no_heap(stream: &Stream, op: &Op, allocating: impl FnOnce()) -> Outcome {
    let before = cpp_heap_allocations();
    allocating();
    assert!(cpp_heap_allocations() > before, "the count is not live");

    let matrix = || Tensor::new(stream.zeros::<f32>(6)?, [2, 3]);
    let (a, b, c, mut d) = (matrix()?, matrix()?, matrix()?, matrix()?);
    stream.call(op, (&a, &b, &c, &mut d))?;
    let before = (heap_allocations(), cpp_heap_allocations());
    for _ in 0..100 {
        stream.call(op, (&a, &b, &c, &mut d))?;
    }
    assert_eq!((heap_allocations(), cpp_heap_allocations()), before);
    Ok(())
}
