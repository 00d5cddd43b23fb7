//! Scratch memory that a thread keeps between calls.

use bytemuck::{Pod, Zeroable};

use crate::element::{Element, Real};
use crate::matrix::Matrix;

/// Reusable memory that starts on a cache line.
#[derive(Default)]
pub(crate) struct Buffer(Vec<CacheLine>);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

impl Buffer {
    /// At least `length` elements, of no particular value.
    pub fn reserve<T: Real>(&mut self, length: usize) -> &mut [T] {
        let lines = (length * size_of::<T>()).div_ceil(size_of::<CacheLine>());
        if self.0.len() < lines {
            self.0 = bytemuck::zeroed_vec(lines.next_power_of_two());
        }
        bytemuck::cast_slice_mut(&mut self.0)
    }

    /// `view` itself if it needs no conversion, or else [`Self::copy_of`] it.
    ///
    /// # Safety
    ///
    /// `view` is valid and initialised.
    pub unsafe fn widened<E: Element>(&mut self, view: Matrix<E>) -> Matrix<E::Real> {
        // SAFETY: the caller's promise.
        E::as_real(view).unwrap_or_else(|| unsafe { self.copy_of(view) })
    }

    /// A dense, widened copy that is contiguous in the same direction as `view`.
    ///
    /// # Safety
    ///
    /// `view` is valid and initialised.
    pub unsafe fn copy_of<E: Element>(&mut self, view: Matrix<E>) -> Matrix<E::Real> {
        let buffer = self.reserve(view.rows * view.columns);
        // SAFETY: the caller's promise.
        unsafe {
            if view.has_contiguous_rows() {
                view.copy_to(buffer)
            } else {
                view.transposed().copy_to(buffer).transposed()
            }
        }
    }
}
