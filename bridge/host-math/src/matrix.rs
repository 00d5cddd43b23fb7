//! Unowned views of matrices, and copies between them that convert and transpose.

use std::ops::Range;

use bytemuck::Zeroable;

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
        Self {
            start: self.at(rows.start, columns.start),
            rows: rows.len(),
            columns: columns.len(),
            ..self
        }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut T {
        self.start
            .wrapping_add(row * self.row_stride + column * self.column_stride)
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
                let mut transposer = Transposer::new();
                for columns in spans(0..self.columns, SQUARE) {
                    for rows in spans(0..self.rows, SQUARE) {
                        let from = self.block(rows.clone(), columns.clone()).transposed();
                        let to = copy.block(rows, columns.clone());
                        // SAFETY: the view's columns are contiguous, since its rows are not, and
                        // `to` lies in `buffer`.
                        unsafe {
                            // The same call, but the compiler knows the first one's sizes.
                            if (to.rows, to.columns) == (SQUARE, SQUARE) {
                                transposer.copy(from, to, SQUARE, SQUARE);
                            } else {
                                transposer.copy(from, to, to.rows, to.columns);
                            }
                        }
                    }
                }
            },
        );
        copy
    }
}

/// Room to widen and transpose one square.
#[repr(C, align(64))]
struct Transposer<E: Element> {
    stored: [E; SQUARE * SQUARE],
    square: [E::Real; SQUARE * SQUARE],
    spare: [E::Real; SQUARE * SQUARE],
}

impl<E: Element> Transposer<E> {
    #[inline(always)]
    fn new() -> Self {
        Self {
            stored: Zeroable::zeroed(),
            square: Zeroable::zeroed(),
            spare: Zeroable::zeroed(),
        }
    }

    /// Writes the transpose of `from` to `to`, which is `rows` by `columns`, at most a square.
    ///
    /// # Safety
    ///
    /// Both views are valid and row-major, `from` is initialised, and `to` is ours alone.
    #[inline(always)]
    unsafe fn copy(&mut self, from: Matrix<E>, to: Matrix<E::Real>, rows: usize, columns: usize) {
        let Self {
            stored,
            square,
            spare,
        } = self;
        for index in 0..columns {
            // SAFETY: the caller's promise.
            let line = unsafe { from.row(index) };
            stored[index * SQUARE..][..rows].copy_from_slice(&line[..rows]);
        }
        E::widen(stored, square);
        // A riffle rotates the bits of each index by one, so four of them swap row and column.
        // Unlike a plain transposition, they compile to vector shuffles.
        for _ in 0..2 {
            riffle(square, spare);
            riffle(spare, square);
        }
        for index in 0..rows {
            // SAFETY: the caller's promise.
            let line = unsafe { to.row_mut(index) };
            line[..columns].copy_from_slice(&square[index * SQUARE..][..columns]);
        }
    }
}

/// Interleaves the two halves of `from`.
#[inline(always)]
fn riffle<T: Copy, const N: usize>(from: &[T; N], to: &mut [T; N]) {
    for index in 0..N / 2 {
        to[2 * index] = from[index];
        to[2 * index + 1] = from[N / 2 + index];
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

/// The length, in whole granules, that cuts `length` most evenly into at most `parts`.
pub(crate) fn cut(length: usize, parts: usize, granule: usize) -> usize {
    length.div_ceil(parts).next_multiple_of(granule).min(length)
}
