//! Scratch memory is bounded, whatever the shape. This is one test because it counts every thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gpubridge_host_math::dnn::{self, Float};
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

const LONG: usize = 1 << 24;

#[test]
fn scratch_is_bounded() {
    layers_need_little();
    no_operand_is_converted_whole();
}

/// Whole, the patches, the row and the scores would each take 64 MB.
fn layers_need_little() {
    let float = Float::Bf16;
    let (input, mut output) = (vec![0u16; LONG], vec![0u16; LONG]);
    let (x, y) = (input.as_ptr().cast(), output.as_mut_ptr().cast());
    let window = dnn::Window {
        size: [4; 2],
        stride: [1; 2],
        padding: [0; 2],
        dilation: [1; 2],
    };
    let filter = dnn::Filter {
        window,
        in_channels: 16,
        out_channels: 2,
        groups: 1,
    };
    let weights = vec![0.0; filter.packed_len()];
    let operands = LIVE.load(SeqCst);

    for is_channels_last in [false, true] {
        let images = dnn::Images {
            batch: 1,
            input: [259; 2],
            output: [256; 2],
            is_channels_last,
        };
        let convolution = dnn::Convolution {
            float,
            filter,
            images,
            activation: Activation::Relu,
        };
        let operands = dnn::ConvolutionOperands {
            x,
            weights: weights.as_ptr(),
            bias: x,
            residual: x,
            y,
        };
        // SAFETY: no operand has more than `LONG` elements, and only `output` is written.
        unsafe { dnn::convolve(&convolution, &operands) };
    }
    let row = dnn::Rows {
        float,
        count: 1,
        length: LONG,
    };
    let attention = dnn::Attention {
        float,
        sequences: 1,
        heads: 1,
        key_heads: 1,
        head_size: 8,
        row_strides: [8; 3],
        scale: 1.0,
        is_causal: false,
    };
    let offsets = [0, LONG.isqrt() as i32];
    // SAFETY: as above.
    unsafe {
        dnn::softmax(&row, x, y);
        dnn::attend(
            &attention,
            &dnn::AttentionOperands {
                queries: x,
                keys: x,
                values: x,
                offsets: offsets.as_ptr(),
                y,
            },
        );
    }
    let extra = PEAK.load(SeqCst) - operands;
    assert!(extra <= threads() * (2 << 20), "{extra} bytes");
}

fn no_operand_is_converted_whole() {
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
