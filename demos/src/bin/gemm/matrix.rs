use std::fmt;

use crate::number::Type;

/// How a matrix is stored.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub dtype: Type,
    pub is_column_major: bool,
}

impl Matrix {
    pub fn row_major(rows: usize, columns: usize, dtype: Type) -> Self {
        Self {
            rows,
            columns,
            dtype,
            is_column_major: false,
        }
    }

    /// The same memory, read as the transpose.
    pub fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            dtype: self.dtype,
            is_column_major: !self.is_column_major,
        }
    }

    /// Wide and saturating, since a header or a flag may claim any shape.
    pub fn bytes(&self) -> u128 {
        (self.rows as u128 * self.columns as u128).saturating_mul(self.dtype.dtype().size() as u128)
    }

    /// The number of elements, of a matrix that is known to fit in memory.
    pub fn len(&self) -> usize {
        self.rows * self.columns
    }
}

impl fmt::Display for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {} of {}", self.rows, self.columns, self.dtype)
    }
}
