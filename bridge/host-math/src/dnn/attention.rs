//! Scaled dot-product attention over packed sequences.
//!
//! A thread takes a panel of one head's queries through the keys a block at a time, rescaling its
//! running softmax as it goes. Everything is transposed, so that each query has a vector lane: the
//! softmax needs no sums across lanes, and the kernels read keys and values where they lie.

use std::ops::Range;

use super::kernel::{Kernels, LANES, PANEL, prefetch};
use super::rows::greater;
use super::{Float, Scratch, Stored, input, share};
use crate::activation::exp_negative;
use crate::matrix::{Matrix, spans};
use crate::simd::vectorised;

/// The keys of a block, whose scores stay in the first-level cache.
const KEY_BLOCK: usize = 96;

/// `y = softmax(scale * queries * keys') * values`, for each head of each sequence.
///
/// Each token is a row, which holds one head after another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The element type of the queries, keys, values and output.
    pub float: Float,
    /// How many sequences there are.
    pub sequences: usize,
    /// Heads of queries.
    pub heads: usize,
    /// Heads of keys and values, each shared by neighbouring heads of queries. Divides `heads`.
    pub key_heads: usize,
    /// The elements of a head.
    pub head_size: usize,
    /// Elements from one token to the next, in the queries, keys and values. The output is dense.
    pub row_strides: [usize; 3],
    /// Multiplies the scores.
    pub scale: f32,
    /// Whether a token attends only to itself and to earlier ones.
    pub is_causal: bool,
}

/// Where an [`Attention`]'s operands are.
#[derive(Clone, Copy, Debug)]
pub struct AttentionOperands {
    /// The first token's queries.
    pub queries: *const u8,
    /// The first token's keys.
    pub keys: *const u8,
    /// The first token's values.
    pub values: *const u8,
    /// The row at which each sequence starts, then the end of the last. They never fall.
    pub offsets: *const i32,
    /// The output. Rows of no sequence are left alone.
    pub y: *mut u8,
}

/// Computes attention. As in PyTorch, a query whose scores are all -∞ gives zeros.
///
/// # Safety
///
/// See [the module](super#safety).
pub unsafe fn attend(attention: &Attention, operands: &AttentionOperands) {
    // SAFETY: the caller's promise, with the element type that `attention` names.
    unsafe { with_element!(attention.float, run(attention, operands)) }
}

/// # Safety
///
/// As for [`attend`], with elements of type `E`.
unsafe fn run<E: Stored>(attention: &Attention, operands: &AttentionOperands) {
    let &Attention {
        heads,
        key_heads,
        head_size,
        row_strides,
        ..
    } = attention;
    // SAFETY: the caller's promise.
    let offsets = unsafe { input::<i32>(operands.offsets.cast(), attention.sequences + 1) };
    let sequences = offsets
        .windows(2)
        .map(|ends| ends[0] as usize..ends[1] as usize);
    // A causal sequence's last queries cost the most, so they go first.
    let panels: Vec<_> = sequences
        .flat_map(|tokens| {
            let starts = (0..tokens.len()).step_by(PANEL).rev();
            starts.map(move |first| (tokens.clone(), first))
        })
        .collect();
    let keys_seen: usize = panels.iter().map(|(tokens, _)| tokens.len()).sum();
    let cost = (keys_seen / panels.len().max(1) + LANES) * 2 * head_size;

    let [queries, keys, values, y] = [
        (operands.queries, row_strides[0]),
        (operands.keys, row_strides[1]),
        (operands.values, row_strides[2]),
        (operands.y, heads * head_size),
    ]
    .map(|(start, stride)| {
        let tokens = offsets[attention.sequences] as usize;
        Matrix::row_major(start.cast_mut().cast::<E>(), tokens, stride, stride)
    });
    share(panels.len() * heads, cost, &|indices, scratch| {
        for index in indices {
            let (&(ref tokens, first), head) = (&panels[index / heads], index % heads);
            let own = tokens.start + first..tokens.end.min(tokens.start + first + PANEL);
            let seen = tokens.start..if attention.is_causal {
                own.end
            } else {
                tokens.end
            };
            let part = |matrix: Matrix<E>, rows: &Range<usize>, head: usize| {
                matrix.block(rows.clone(), head * head_size..(head + 1) * head_size)
            };
            let key_head = head / (heads / key_heads);
            let panel = Panel {
                queries: part(queries, &own, head),
                keys: part(keys, &seen, key_head),
                values: part(values, &seen, key_head),
                y: part(y, &own, head),
                scale: attention.scale,
                causal_position: attention.is_causal.then_some(first),
            };
            // SAFETY: these are parts of the caller's operands, and each index has its own of `y`.
            unsafe { panel.compute(scratch) };
        }
    });
}

/// At most [`PANEL`] queries of one head, and all that they attend to.
struct Panel<E> {
    queries: Matrix<E>,
    keys: Matrix<E>,
    values: Matrix<E>,
    y: Matrix<E>,
    scale: f32,
    /// The first query's place among the keys, if later ones are masked.
    causal_position: Option<usize>,
}

impl<E: Stored> Panel<E> {
    /// # Safety
    ///
    /// The views are valid, all but `y` are initialised, and `y` is ours alone.
    unsafe fn compute(&self, [queries, scores, results, widened, spare]: &mut Scratch) {
        let (kernels, count, size) = (Kernels::best(), self.queries.rows, self.queries.columns);
        let width = count.next_multiple_of(LANES);
        let results = &mut results.reserve(size * width)[..size * width];
        let mut softmax = RunningSoftmax::new(width, self.scale);
        // SAFETY: every view is a block of one of ours, or lies in a scratch buffer that is not
        // written again while that view is in use. `width` is whole vectors.
        unsafe {
            // A head's rows lie too far apart for the processor to foresee them.
            for token in 0..self.keys.rows.min(2 * KEY_BLOCK) {
                prefetch(self.keys.row(token));
                prefetch(self.values.row(token));
            }
            let padded = &mut spare.reserve(width * size)[..width * size];
            self.queries.copy_to(padded);
            padded[count * size..].fill(0.0);
            let queries = Matrix::dense(padded, width, size)
                .transposed()
                .copy_to(queries.reserve(size * width));

            for block in spans(0..self.keys.rows, KEY_BLOCK) {
                let scores = &mut scores.reserve(KEY_BLOCK * PANEL)[..block.len() * width];
                let keys = widened.widened(self.keys.block(block.clone(), 0..size));
                kernels.multiply(
                    keys,
                    queries,
                    Matrix::dense(scores, block.len(), width),
                    false,
                );

                let lead = self
                    .causal_position
                    .map(|first| block.start as isize - first as isize);
                let earlier = if block.start > 0 {
                    &mut *results
                } else {
                    &mut []
                };
                softmax.absorb(scores, lead, earlier);

                let values = widened.widened(self.values.block(block.clone(), 0..size));
                let weights = Matrix::dense(scores, block.len(), width);
                kernels.multiply(
                    values.transposed(),
                    weights,
                    Matrix::dense(results, size, width),
                    block.start > 0,
                );
            }

            softmax.finish(results);
            let rows = Matrix::dense(results, size, width)
                .transposed()
                .copy_to(padded);
            for query in 0..count {
                E::narrow(rows.row(query), self.y.row_mut(query));
            }
        }
    }
}

/// The softmax of each of `width` columns, whose rows arrive a block at a time.
struct RunningSoftmax {
    width: usize,
    scale: f32,
    max: [f32; PANEL],
    sum: [f32; PANEL],
}

impl RunningSoftmax {
    fn new(width: usize, scale: f32) -> Self {
        // A finite start spares a column of -∞ from `∞ - ∞`.
        Self {
            width,
            scale,
            max: [f32::MIN; PANEL],
            sum: [0.0; PANEL],
        }
    }

    /// Turns `scores` into weights, and brings the `earlier` blocks' results to the same scale.
    ///
    /// With a causal mask, `lead` is how far the first key is ahead of the first query.
    fn absorb(&mut self, scores: &mut [f32], lead: Option<isize>, earlier: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                for columns in spans(0..self.width, LANES) {
                    self.absorb_lanes(columns.start, scores, lead, earlier);
                }
            },
        );
    }

    /// [`Self::absorb`], for one vector of columns.
    #[inline(always)]
    fn absorb_lanes(
        &mut self,
        first: usize,
        scores: &mut [f32],
        lead: Option<isize>,
        earlier: &mut [f32],
    ) {
        let (width, scale) = (self.width, self.scale);
        let old_max = *lanes(&mut self.max, first);
        let mut max = old_max;
        for (key, row) in scores.chunks_exact_mut(width).enumerate() {
            let ahead = lead.map_or(0, |lead| lead + key as isize - first as isize);
            let masked = ahead.clamp(0, LANES as isize) as i32;
            let row = lanes(row, first);
            for lane in 0..LANES {
                row[lane] = if (lane as i32) < masked {
                    f32::NEG_INFINITY
                } else {
                    row[lane] * scale
                };
                max[lane] = greater(max[lane], row[lane]);
            }
        }
        let (mut decay, mut sum) = ([0.0; LANES], *lanes(&mut self.sum, first));
        for lane in 0..LANES {
            decay[lane] = exp_negative(old_max[lane] - max[lane]);
            sum[lane] *= decay[lane];
        }
        for row in scores.chunks_exact_mut(width) {
            let row = lanes(row, first);
            for lane in 0..LANES {
                row[lane] = exp_negative(row[lane] - max[lane]);
                sum[lane] += row[lane];
            }
        }
        scale_lanes(earlier, width, first, decay);
        (*lanes(&mut self.max, first), *lanes(&mut self.sum, first)) = (max, sum);
    }

    /// Divides each column of `results` by the sum of its weights.
    fn finish(mut self, results: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                for first in (0..self.width).step_by(LANES) {
                    let factors = lanes(&mut self.sum, first);
                    for sum in &mut *factors {
                        *sum = if *sum == 0.0 { 0.0 } else { sum.recip() };
                    }
                    scale_lanes(results, self.width, first, *factors);
                }
            },
        );
    }
}

#[inline(always)]
fn lanes(row: &mut [f32], first: usize) -> &mut [f32; LANES] {
    row[first..]
        .first_chunk_mut()
        .expect("rows are whole vectors")
}

#[inline(always)]
fn scale_lanes(rows: &mut [f32], width: usize, first: usize, factors: [f32; LANES]) {
    for row in rows.chunks_exact_mut(width) {
        for (value, factor) in lanes(row, first).iter_mut().zip(factors) {
            *value *= factor;
        }
    }
}
