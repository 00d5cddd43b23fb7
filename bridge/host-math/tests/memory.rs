//! Scratch memory is bounded, whatever the shape. This is one test because it counts every thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gpubridge_host_math::{Activation, Gemm, Scalar, gemm, threads, variants};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(
            LIVE.fetch_add(layout.size(), SeqCst) + layout.size(),
            SeqCst,
        );
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), SeqCst);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn no_operand_is_converted_whole() {
    const LONG: usize = 1 << 24;
    const SIDE: usize = LONG.isqrt();
    let (input, mut output) = (vec![0u16; LONG], vec![0u16; LONG]);
    let operands = LIVE.load(SeqCst);
    // The crate behind the kernels keeps a buffer the size of the L2 cache.
    let per_thread = (8 << 20) + gemm_common::cache::CACHE_INFO[1].cache_bytes;

    for [m, n, k] in [
        [SIDE, SIDE, 3],
        [SIDE, 3, SIDE],
        [3, SIDE, SIDE],
        [LONG, 1, 1],
        [1, LONG, 1],
        [1, 1, LONG],
    ] {
        let product = Gemm {
            scalar: Scalar::Bf16,
            m,
            n,
            k,
            batch: 1,
            transpose_a: false,
            transpose_b: false,
            leading: [k, n, n],
            stride: [0; 3],
            alpha: 1.0,
            beta: 1.0,
            activation: Activation::Identity,
        };
        for variant in 0..variants(&product) {
            let input = input.as_ptr().cast();
            // SAFETY: no operand has more than `LONG` elements, and only `output` is written.
            unsafe {
                gemm(
                    &product,
                    variant,
                    input,
                    input,
                    output.as_mut_ptr().cast(),
                    input,
                )
            };
            let extra = PEAK.load(SeqCst) - operands;
            assert!(
                extra <= threads() * per_thread,
                "{extra} bytes in variant {variant} of {product:?}"
            );
        }
    }
}
