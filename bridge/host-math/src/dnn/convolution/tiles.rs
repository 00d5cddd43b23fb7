//! The product of patches and weights, cut up for the threads and for the caches.
//!
//! A thread computes a *tile* of the output, a *slab* of the depth at a time. Each *panel* of the
//! slab's weights meets every *strip* of the tile's rows, and its sums go to the output as soon as
//! they are whole.

use std::ops::Range;

use super::patches::Patches;
use super::{Convolution, ConvolutionOperands, Filter};
use crate::dnn::kernel::{Kernels, LANES, PANEL, prefetch};
use crate::dnn::output::Output;
use crate::dnn::{Scratch, Stored, input, share};
use crate::matrix::{Matrix, cut, spans};
use crate::simd::vectorised;
use crate::threads;

/// With the next two, this keeps a tile's patches, its sums and a panel in a core's own cache.
const TILE_ROWS: usize = 144;
const TILE_COLUMNS: usize = 512;
const SLAB_DEPTH: usize = 384;

/// # Safety
///
/// As for [`super::convolve`], with elements of type `E`.
pub(super) unsafe fn run<E: Stored>(
    convolution: &Convolution,
    operands: &ConvolutionOperands,
    weights: &[f32],
    bias: Option<&[E]>,
) {
    let Convolution { filter, images, .. } = convolution;
    let (pixels, channels, outputs) = (
        images.output_pixels(),
        filter.out_channels,
        filter.outputs(),
    );
    let image_length = images.input_pixels() * filter.in_channels;
    // SAFETY: the caller's promise.
    let x = unsafe { input::<E>(operands.x, images.batch * image_length) };
    // With channels last, the whole batch is one matrix of pixels.
    let (matrices, channel_stride, y) = if images.is_channels_last {
        let y = Matrix::row_major(operands.y.cast(), images.batch * pixels, channels, channels);
        (1, 1, y)
    } else {
        let y = Matrix::row_major(operands.y.cast(), channels, pixels, pixels);
        (images.batch, images.input_pixels(), y.transposed())
    };
    let output = Output::new(y, operands.residual, convolution.activation);

    let (height, products) = (y.rows, matrices * filter.groups);
    let (tile_rows, tile_columns) = tile_shape(convolution, products, height);
    let (down, across) = (height.div_ceil(tile_rows), outputs.div_ceil(tile_columns));
    let cost = tile_rows * tile_columns.div_ceil(LANES) * filter.depth();
    share(products * down * across, cost, &|tiles, scratch| {
        for index in tiles {
            let (left, index) = (index % across * tile_columns, index / across);
            let (group, index) = (index % filter.groups, index / filter.groups);
            let (top, matrix) = (index % down * tile_rows, index / down);
            let own = group * outputs..(group + 1) * outputs;
            let x = &x[matrix * image_length + group * filter.inputs() * channel_stride..];
            let tile = Tile {
                patches: Patches { convolution, x },
                filter,
                weights,
                group,
                bias: bias.map(|bias| &bias[own.clone()]),
                output: output.part(|y| {
                    y.offset(matrix * pixels * channels)
                        .block(0..height, own.clone())
                }),
                rows: top..height.min(top + tile_rows),
                columns: left..outputs.min(left + tile_columns),
            };
            // SAFETY: these are parts of the caller's operands, and each tile has its own output.
            unsafe { tile.compute(scratch) };
        }
    });
}

/// The largest tiles that still let the threads finish together.
fn tile_shape(convolution: &Convolution, products: usize, height: usize) -> (usize, usize) {
    /// With fewer rows, a tile would mostly wait for its weights.
    const FEWEST_ROWS: usize = 24;

    let (width, threads) = (convolution.filter.outputs(), threads());
    // Tiles that lie side by side each gather the same patches, unless those are read in place.
    let per_thread = if convolution.is_pointwise() { 8 } else { 2 };
    let wanted = if threads > 1 { threads * per_thread } else { 1 };
    let down = height.div_ceil(TILE_ROWS);
    let across = wanted
        .div_ceil(products * down)
        .max(width.div_ceil(TILE_COLUMNS));
    let columns = cut(width, across, PANEL);
    let per_band = products * width.div_ceil(columns);
    let down = threads
        .div_ceil(per_band)
        .min(height / FEWEST_ROWS)
        .max(down);
    (cut(height, down, Kernels::best().rows), columns)
}

/// Some rows and columns of one group's output.
struct Tile<'a, E> {
    patches: Patches<'a, E>,
    filter: &'a Filter,
    weights: &'a [f32],
    group: usize,
    bias: Option<&'a [E]>,
    output: Output<E>,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<E: Stored> Tile<'_, E> {
    /// # Safety
    ///
    /// The operands are valid, and the tile's part of the output is ours alone.
    unsafe fn compute(&self, [gathered, sums, ..]: &mut Scratch) {
        let (height, depth) = (self.rows.len(), self.filter.depth());
        let slab_depth = cut(depth, depth.div_ceil(SLAB_DEPTH), LANES);
        let sums = sums.reserve::<f32>(TILE_ROWS * TILE_COLUMNS);
        for slab in spans(0..depth, slab_depth) {
            // SAFETY: the tile and the slab are within the patches.
            let patches = unsafe {
                self.patches
                    .block(self.rows.clone(), slab.clone(), gathered)
            };
            for columns in spans(self.columns.clone(), PANEL) {
                let (place, width) = self.filter.panel(self.group, columns.start);
                let weights = &self.weights[place.start + slab.start * width..];
                // Sums that are finished in one slab all pass through the same cache lines.
                let kept = if slab_depth < depth {
                    columns.start - self.columns.start
                } else {
                    0
                };
                let sums = &mut sums[kept * height..][..height * width];
                if slab.start == 0 {
                    repeat(&self.bias(columns.clone())[..width], sums);
                }
                // SAFETY: the patches are valid, and panels are whole vectors wide.
                unsafe { accumulate(patches, weights, sums, width) };
                if slab.end == depth {
                    let output = self
                        .output
                        .part(|y| y.block(self.rows.clone(), columns.clone()));
                    // SAFETY: the caller's promise.
                    unsafe { output.store(sums, width) };
                }
            }
        }
    }

    fn bias(&self, columns: Range<usize>) -> [f32; PANEL] {
        let mut widened = [0.0; PANEL];
        if let Some(bias) = self.bias {
            E::widen(&bias[columns], &mut widened);
        }
        widened
    }
}

/// Adds to `sums` the product of `patches` and the panel that `weights` begin with.
///
/// Few rows use up weights about as fast as memory supplies them. So all strips take a short *step*
/// of the depth together, and each asks for its share of the next step's weights as it starts.
///
/// # Safety
///
/// `patches` is valid and initialised, and `width` is a multiple of [`LANES`].
unsafe fn accumulate(patches: Matrix<f32>, weights: &[f32], sums: &mut [f32], width: usize) {
    /// The rows of weights in a strip's share. More would fill the core's queue of misses.
    const SHARE: usize = 8;
    /// How far beyond the next step's first row the requests run.
    const LEAD: usize = 16;

    let (kernels, height, depth) = (Kernels::best(), patches.rows, patches.columns);
    let panel = Matrix::row_major(
        weights[..depth * width].as_ptr().cast_mut(),
        depth,
        width,
        width,
    );
    let sums = Matrix::dense(sums, height, width);
    let strips = height.div_ceil(kernels.rows);
    if strips == 1 {
        // It reads at an even pace, which the processor foresees.
        // SAFETY: the caller's promise, and the shapes agree.
        return unsafe { kernels.multiply(patches, panel, sums, true) };
    }
    let step_depth = cut(depth, depth.div_ceil(strips * SHARE), 4);
    let share = (step_depth * width / LANES).div_ceil(strips) * LANES;
    for step in spans(0..depth, step_depth) {
        let upcoming = weights.get((step.end + LEAD) * width..).unwrap_or_default();
        let mut shares = upcoming.chunks(share);
        let b = panel.block(step.clone(), 0..width);
        for rows in spans(0..height, kernels.rows) {
            prefetch(shares.next().unwrap_or_default());
            let a = patches.block(rows.clone(), step.clone());
            // SAFETY: as above.
            unsafe { kernels.multiply(a, b, sums.block(rows, 0..width), true) };
        }
    }
}

/// Copies `row`, which is whole vectors long, to each row of `sums`.
fn repeat(row: &[f32], sums: &mut [f32]) {
    vectorised(
        #[inline(always)]
        || {
            let vectors = row.as_chunks::<LANES>().0.iter().cycle();
            for (to, from) in sums.as_chunks_mut().0.iter_mut().zip(vectors) {
                *to = *from;
            }
        },
    );
}
