//! Keeps a few rows of a matrix as it streams past, to check the product against.

use crate::matrix::Matrix;
use crate::number::Number;

const MOST_ROWS: usize = 64;
/// Fewer rows are kept when they are long, which bounds the check's time and memory.
const MOST_ELEMENTS: usize = 1 << 19;

pub struct Sample<T> {
    matrix: Matrix,
    rows: Vec<(usize, Vec<T>)>,
}

impl<T: Number> Sample<T> {
    /// Picks the last row, where a ragged tile ends, and one at random from each band before it.
    pub fn new(matrix: Matrix) -> Self {
        let count = (MOST_ELEMENTS / matrix.columns.max(1))
            .clamp(1, MOST_ROWS)
            .min(matrix.rows);
        let edge = |band: usize| (band as u128 * matrix.rows as u128 / count as u128) as usize;
        let mut random = fastrand::Rng::with_seed(0);
        let rows = (1..=count).map(|band| {
            let row = if band == count {
                matrix.rows - 1
            } else {
                random.usize(edge(band - 1)..edge(band))
            };
            (row, Vec::with_capacity(matrix.columns))
        });
        Self {
            matrix,
            rows: rows.collect(),
        }
    }

    /// Takes what it needs of the stored elements from `offset` on. Chunks come in order.
    pub fn observe(&mut self, offset: usize, chunk: &[T]) {
        let Matrix {
            rows,
            columns,
            is_column_major,
            ..
        } = self.matrix;
        let (row_step, step) = if is_column_major {
            (1, rows)
        } else {
            (columns, 1)
        };
        for (row, kept) in &mut self.rows {
            let missing = columns - kept.len();
            if missing > 0 {
                let next = *row * row_step + kept.len() * step;
                let rest = chunk.get(next - offset..).unwrap_or_default();
                kept.extend(rest.iter().step_by(step).take(missing));
            }
        }
    }

    /// Each row that was kept, after its index, in ascending order.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &[T])> {
        self.rows.iter().map(|(row, kept)| (*row, &kept[..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::number::Type;

    #[test]
    fn keeps_whole_rows_in_either_order_across_chunks() {
        let stored: Vec<f64> = (0..700).map(f64::from).collect();
        let wide = Matrix::row_major(7, 100, Type::F64);
        for (matrix, steps) in [(wide, (100, 1)), (wide.transposed(), (1, 100))] {
            let mut sample = Sample::new(matrix);
            for (index, chunk) in stored.chunks(33).enumerate() {
                sample.observe(index * 33, chunk);
            }
            assert_eq!(sample.rows().count(), matrix.rows.min(MOST_ROWS));
            for (row, kept) in sample.rows() {
                let whole = (0..matrix.columns).map(|at| stored[row * steps.0 + at * steps.1]);
                assert_eq!(kept, whole.collect::<Vec<_>>());
            }
        }
    }
}
