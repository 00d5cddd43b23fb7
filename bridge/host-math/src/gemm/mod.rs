//! Matrix products: a [`Plan`] cuts C into tiles, and the pool's threads each compute whole tiles.

mod plan;
mod tile;

use half::{bf16, f16};

use crate::element::{Element, Real};
use crate::matrix::Matrix;
use crate::{Activation, Scalar, parallel_for};
use plan::Plan;
use tile::Product;

/// A batch of row-major products, `C = activation(alpha * A * B + beta * C + bias)`.
///
/// `m`, `n`, `k` and `batch` are all above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gemm {
    /// The element type of A, B, C and the bias.
    pub scalar: Scalar,
    /// Rows of A and C.
    pub m: usize,
    /// Columns of B and C.
    pub n: usize,
    /// Columns of A and rows of B.
    pub k: usize,
    /// How many products there are.
    pub batch: usize,
    /// Whether A is stored as its transpose, `k` by `m`.
    pub transpose_a: bool,
    /// Whether B is stored as its transpose, `n` by `k`.
    pub transpose_b: bool,
    /// Elements from one stored row to the next, in A, B and C.
    pub leading: [usize; 3],
    /// Elements from one matrix of the batch to the next, in A, B and C. A's and B's may be zero.
    pub stride: [usize; 3],
    /// The factor of the product.
    pub alpha: f64,
    /// The factor of C's old value. If it is zero, C is never read.
    pub beta: f64,
    /// Applied last.
    pub activation: Activation,
}

/// How many different strategies [`gemm`] has for this product. Variant 0 is the default.
///
/// The numbering depends on [`crate::threads`]. Variants may differ in their rounding.
pub fn variants(gemm: &Gemm) -> usize {
    Plan::candidates(gemm).len()
}

/// Computes the products on the calling thread and the pool, and returns when they are done.
///
/// `bias` has `n` elements, added to every row, or is null. A `variant` beyond [`variants`] means
/// the default. Half-precision results are accumulated in `f32` and rounded once, at the end.
/// Each thread that takes part keeps a few megabytes of scratch memory, whatever the shape.
///
/// # Safety
///
/// - The pointers are aligned for `gemm.scalar`, and valid for every element that `gemm` describes.
/// - A, B and the bias are initialised, as is C unless `beta` is zero.
/// - No element of C is also another of its elements, or one of A, B or the bias.
/// - Until the call returns, nothing else writes to any operand or reads C.
pub unsafe fn gemm(
    gemm: &Gemm,
    variant: usize,
    a: *const u8,
    b: *const u8,
    c: *mut u8,
    bias: *const u8,
) {
    let run = match gemm.scalar {
        Scalar::F16 => run::<f16>,
        Scalar::Bf16 => run::<bf16>,
        Scalar::F32 => run::<f32>,
        Scalar::F64 => run::<f64>,
    };
    // SAFETY: the caller's promise, with the element type that `gemm` names.
    unsafe { run(gemm, &Plan::new(gemm, variant), a, b, c, bias) }
}

/// # Safety
///
/// As for [`gemm`], with elements of type `E`.
unsafe fn run<E: Element>(
    gemm: &Gemm,
    plan: &Plan,
    a: *const u8,
    b: *const u8,
    c: *mut u8,
    bias: *const u8,
) {
    let view = |start: *const u8, rows, columns, leading, transposed| {
        let start = start.cast_mut().cast::<E>();
        if transposed {
            Matrix::row_major(start, columns, rows, leading).transposed()
        } else {
            Matrix::row_major(start, rows, columns, leading)
        }
    };
    let Gemm {
        m,
        n,
        k,
        leading,
        stride,
        ..
    } = *gemm;
    let a = view(a, m, k, leading[0], gemm.transpose_a);
    let b = view(b, k, n, leading[1], gemm.transpose_b);
    let c = view(c, m, n, leading[2], false);
    let bias = (!bias.is_null()).then(|| view(bias, 1, n, n, false));

    let across = n.div_ceil(plan.tile_columns);
    let per_matrix = across * m.div_ceil(plan.tile_rows);
    let compute = |index: usize| {
        let (matrix, tile) = (index / per_matrix, index % per_matrix);
        let (top, left) = (
            tile / across * plan.tile_rows,
            tile % across * plan.tile_columns,
        );
        let rows = top..m.min(top + plan.tile_rows);
        let columns = left..n.min(left + plan.tile_columns);
        let product = Product {
            a: a.offset(matrix * stride[0]).block(rows.clone(), 0..k),
            b: b.offset(matrix * stride[1]).block(0..k, columns.clone()),
            c: c.offset(matrix * stride[2]).block(rows, columns.clone()),
            bias: bias.map(|bias| bias.block(0..1, columns)),
            alpha: Real::from_f64(gemm.alpha),
            beta: Real::from_f64(gemm.beta),
            activation: gemm.activation,
        };
        // SAFETY: these are blocks of the caller's operands, and each index has its own block of C.
        unsafe { product.compute(plan) }
    };
    let tiles = gemm.batch * per_matrix;
    if plan.parallel {
        parallel_for(tiles, &compute);
    } else {
        (0..tiles).for_each(compute);
    }
}
