//! The last step of convolution and pooling, taken while the sums are in cache.

use super::Stored;
use super::kernel::PANEL;
use crate::Activation;
use crate::matrix::Matrix;
use crate::simd::vectorised;

/// `y = activation(sums + residual)`, where the residual lies as `y` does.
#[derive(Clone, Copy)]
pub(super) struct Output<E> {
    pub y: Matrix<E>,
    pub residual: Option<Matrix<E>>,
    pub activation: Activation,
}

impl<E: Stored> Output<E> {
    /// `residual` may be null.
    pub fn new(y: Matrix<E>, residual: *const u8, activation: Activation) -> Self {
        let start = residual.cast_mut().cast::<E>();
        Self {
            y,
            residual: (!start.is_null()).then_some(Matrix { start, ..y }),
            activation,
        }
    }

    /// The same part of `y` and of the residual.
    #[inline(always)]
    pub fn part(self, select: impl Fn(Matrix<E>) -> Matrix<E>) -> Self {
        Self {
            y: select(self.y),
            residual: self.residual.map(select),
            ..self
        }
    }

    /// `sums` has a row of `width` for each of `y`'s, which may be shorter.
    ///
    /// # Safety
    ///
    /// The views are valid, the residual is initialised, and `y` is ours alone.
    pub unsafe fn store(&self, sums: &mut [f32], width: usize) {
        vectorised(
            #[inline(always)]
            || {
                // SAFETY: the caller's promise.
                unsafe {
                    // The same call, but the compiler knows the first one's sizes.
                    if (self.y.columns, width) == (PANEL, PANEL) {
                        self.store_columns(sums, PANEL, PANEL);
                    } else {
                        self.store_columns(sums, width, self.y.columns);
                    }
                }
            },
        );
    }

    /// # Safety
    ///
    /// As for [`Self::store`], and `y` has that many `columns`.
    #[inline(always)]
    unsafe fn store_columns(&self, sums: &mut [f32], width: usize, columns: usize) {
        let y = Matrix { columns, ..self.y };
        if let Some(residual) = self.residual {
            for (row, sums) in sums.chunks_exact_mut(width).enumerate() {
                // SAFETY: the caller's promise.
                unsafe {
                    if residual.has_contiguous_rows() {
                        add(
                            &mut sums[..columns],
                            Matrix {
                                columns,
                                ..residual
                            }
                            .row(row),
                        );
                    } else {
                        for (column, sum) in sums[..columns].iter_mut().enumerate() {
                            *sum += (*residual.at(row, column)).to_real();
                        }
                    }
                }
            }
        }
        self.activation.apply(sums);
        for (row, sums) in sums.chunks_exact(width).enumerate() {
            // SAFETY: the caller's promise.
            unsafe {
                if y.has_contiguous_rows() {
                    E::narrow(&sums[..columns], y.row_mut(row));
                } else {
                    scatter(sums, y.block(row..row + 1, 0..columns));
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn add<E: Stored>(sums: &mut [f32], terms: &[E]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += term.to_real();
    }
}

/// Rounds the first of `values` into one strided row.
///
/// # Safety
///
/// `row` is valid and ours alone.
unsafe fn scatter<E: Stored>(values: &[f32], row: Matrix<E>) {
    let mut rounded = [E::zeroed(); PANEL];
    for (index, values) in values[..row.columns].chunks(PANEL).enumerate() {
        let rounded = &mut rounded[..values.len()];
        E::narrow(values, rounded);
        for (column, &value) in (index * PANEL..).zip(&*rounded) {
            // SAFETY: the caller's promise.
            unsafe { row.at(0, column).write(value) };
        }
    }
}
