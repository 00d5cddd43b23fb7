//! Unowned views of matrices, and copies between them that convert and transpose.

use std::ops::Range;

use num_traits::Zero;

use crate::element::Element;
use crate::simd::vectorised;

/// A view whose rows or columns are contiguous. It is valid if all of its elements are allocated.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<T> {
    pub start: *mut T,
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
}

// SAFETY: a view is only an address and a shape; every access through it is `unsafe`.
unsafe impl<T> Sync for Matrix<T> {}

impl<T: Copy> Matrix<T> {
    pub fn row_major(start: *mut T, rows: usize, columns: usize, leading: usize) -> Self {
        Self {
            start,
            rows,
            columns,
            row_stride: leading,
            column_stride: 1,
        }
    }

    /// A row-major view without padding, at the front of `buffer`.
    pub fn dense(buffer: &mut [T], rows: usize, columns: usize) -> Self {
        Self::row_major(
            buffer[..rows * columns].as_mut_ptr(),
            rows,
            columns,
            columns,
        )
    }

    pub fn transposed(self) -> Self {
        Self {
            start: self.start,
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }

    /// The same shape, `elements` further on.
    pub fn offset(self, elements: usize) -> Self {
        Self {
            start: self.start.wrapping_add(elements),
            ..self
        }
    }

    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        debug_assert!(rows.end <= self.rows && columns.end <= self.columns);
        let first = rows.start * self.row_stride + columns.start * self.column_stride;
        Self {
            rows: rows.len(),
            columns: columns.len(),
            ..self.offset(first)
        }
    }

    pub fn has_contiguous_rows(self) -> bool {
        self.column_stride == 1
    }

    /// # Safety
    ///
    /// The view is valid, has contiguous rows and has this one, which nothing writes during `'a`.
    #[inline(always)]
    pub unsafe fn row<'a>(self, index: usize) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start.add(index * self.row_stride), self.columns) }
    }

    /// # Safety
    ///
    /// As for [`Self::row`], and nothing else reads the row during `'a` either.
    #[inline(always)]
    pub unsafe fn row_mut<'a>(self, index: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe {
            std::slice::from_raw_parts_mut(self.start.add(index * self.row_stride), self.columns)
        }
    }
}

/// The side of the squares that a transposing copy moves at a time.
const SQUARE: usize = 16;

impl<E: Element> Matrix<E> {
    /// Copies the view to the front of `buffer`, widened and row-major.
    ///
    /// # Safety
    ///
    /// The view is valid and initialised, and nothing writes to it meanwhile.
    pub unsafe fn copy_to(self, buffer: &mut [E::Real]) -> Matrix<E::Real> {
        let copy = Matrix::dense(buffer, self.rows, self.columns);
        vectorised(
            #[inline(always)]
            || {
                if self.has_contiguous_rows() {
                    for row in 0..self.rows {
                        // SAFETY: both views are valid and have this row; `buffer` is ours alone.
                        unsafe { E::widen(self.row(row), copy.row_mut(row)) };
                    }
                    return;
                }
                for columns in spans(0..self.columns, SQUARE) {
                    for rows in spans(0..self.rows, SQUARE) {
                        let from = self.block(rows.clone(), columns.clone()).transposed();
                        let to = copy.block(rows, columns.clone());
                        let mut square = [[E::Real::zero(); SQUARE]; SQUARE];
                        for (index, line) in square[..from.rows].iter_mut().enumerate() {
                            // SAFETY: the view's columns are contiguous, since its rows are not.
                            E::widen(unsafe { from.row(index) }, &mut line[..from.columns]);
                        }
                        for index in 0..to.rows {
                            // SAFETY: `to` lies in `buffer`.
                            for (value, line) in
                                unsafe { to.row_mut(index) }.iter_mut().zip(&square)
                            {
                                *value = line[index];
                            }
                        }
                    }
                }
            },
        );
        copy
    }
}

/// Cuts `range` into consecutive pieces of `length`; the last may be shorter.
#[inline(always)]
pub(crate) fn spans(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(length)
        .map(move |start| start..end.min(start + length))
}
