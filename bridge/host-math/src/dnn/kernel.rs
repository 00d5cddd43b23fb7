//! The `gemm` crate's register kernels, called directly.
//!
//! Layers lay out their own operands, weights ahead of time, and so need none of the packing and
//! blocking that the crate's front door decides on afresh at every call.

use std::sync::LazyLock;

use gemm_common::microkernel::MicroKernelFn;
use gemm_f32::microkernel;

use crate::matrix::{Matrix, spans};

/// The elements of the widest vector, and of a cache line.
pub(super) const LANES: usize = 16;
/// The columns of the widest kernel.
pub(super) const PANEL: usize = 64;

/// The kernels of one instruction set.
pub(super) struct Kernels {
    /// The most rows that one call computes.
    pub rows: usize,
    lanes: usize,
    /// The most columns that one call computes.
    columns: usize,
    /// By the number of vectors across, then by the number of rows.
    table: &'static [MicroKernelFn<f32>],
}

impl Kernels {
    /// The fastest that this CPU runs.
    pub fn best() -> &'static Self {
        static SUPPORTED: LazyLock<Vec<Kernels>> = LazyLock::new(Kernels::supported);
        SUPPORTED.last().expect("the scalar ones run anywhere")
    }

    /// All that this CPU runs, slowest first.
    fn supported() -> Vec<Self> {
        let all = [
            (true, Self::new(1, &microkernel::scalar::f32::UKR)),
            #[cfg(target_arch = "aarch64")]
            (
                cfg!(target_feature = "neon"),
                Self::new(4, &microkernel::neon::f32::UKR),
            ),
            #[cfg(target_arch = "x86_64")]
            (
                is_x86_feature_detected!("fma"),
                Self::new(8, &microkernel::fma::f32::UKR),
            ),
            #[cfg(target_arch = "x86_64")]
            (
                is_x86_feature_detected!("avx512f"),
                Self::new(16, &microkernel::avx512f::f32::UKR),
            ),
        ];
        all.into_iter()
            .filter_map(|(runs, kernels)| runs.then_some(kernels))
            .collect()
    }

    fn new<const ROWS: usize>(lanes: usize, table: &'static [[MicroKernelFn<f32>; ROWS]]) -> Self {
        Self {
            rows: ROWS,
            lanes,
            columns: lanes * table.len(),
            table: table.as_flattened(),
        }
    }

    /// Computes `c = a * b`, or adds that to `c`.
    ///
    /// # Safety
    ///
    /// The shapes agree, the views are valid, and nothing else overlaps or uses `c`. The rows of `b`
    /// and `c` are contiguous, and a multiple of [`LANES`] long.
    #[inline(always)]
    pub unsafe fn multiply(&self, a: Matrix<f32>, b: Matrix<f32>, c: Matrix<f32>, adds: bool) {
        for rows in spans(0..c.rows, self.rows) {
            for columns in spans(0..c.columns, self.columns) {
                let vectors = columns.len() >> self.lanes.trailing_zeros();
                let kernel = self.table[(vectors - 1) * self.rows + rows.len() - 1];
                let panel = b.at(0, columns.start);
                // The kernels are column-major, so to them this is Cᵀ = Bᵀ Aᵀ.
                // SAFETY: the caller vouches for the views, and `supported` for the instructions.
                #[rustfmt::skip]
                unsafe {
                    kernel(
                        columns.len(), rows.len(), a.columns,
                        c.at(rows.start, columns.start), panel, a.at(rows.start, 0),
                        c.row_stride as isize, 1,
                        b.row_stride as isize,
                        a.column_stride as isize, a.row_stride as isize,
                        1.0, 1.0, u8::from(adds),
                        false, false, false,
                        panel,
                    )
                };
            }
        }
    }
}

/// Starts to bring `values` into this core's cache.
#[inline(always)]
pub(super) fn prefetch<T>(values: &[T]) {
    let start = values.as_ptr().cast::<[f32; LANES]>();
    for index in 0..size_of_val(values).div_ceil(size_of::<[f32; LANES]>()) {
        let line = start.wrapping_add(index);
        // SAFETY: a prefetch changes nothing that a program can see.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(line.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = line;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The layers' own tests reach only the best.
    #[test]
    fn every_supported_instruction_set_multiplies() {
        const DEPTH: usize = 11;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut integers =
            |length| -> Vec<_> { (0..length).map(|_| f32::from(rng.i8(..))).collect() };
        for kernels in Kernels::supported() {
            for (rows, vectors) in (1..=13).flat_map(|rows| (1..=4).map(move |n| (rows, n))) {
                let width = vectors * LANES;
                let [mut a, mut b, mut c] =
                    [rows * DEPTH, DEPTH * width, rows * width].map(&mut integers);
                let expected: Vec<_> = (0..c.len())
                    .map(|at| {
                        let term = |k| a[k * rows + at / width] * b[k * width + at % width];
                        c[at] + (0..DEPTH).map(term).sum::<f32>()
                    })
                    .collect();
                let a = Matrix::dense(&mut a, DEPTH, rows).transposed();
                let b = Matrix::dense(&mut b, DEPTH, width);
                // SAFETY: the views are of whole, separate vectors, and the shapes agree.
                unsafe { kernels.multiply(a, b, Matrix::dense(&mut c, rows, width), true) };
                assert_eq!(c, expected, "{} lanes, {rows} x {width}", kernels.lanes);
            }
        }
    }
}
