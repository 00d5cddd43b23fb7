//! The product of patches and weights, cut up for the threads and for the caches.
//!
//! A thread computes a *tile* of the output, a *slab* of the depth at a time. Each *panel* of the
//! slab's weights meets every *strip* of the tile's rows, while the next panel is on its way from
//! memory. A strip's sums go to the output as soon as they are whole.

use std::ops::Range;

use super::patches::Patches;
use super::{Convolution, ConvolutionOperands, Filter};
use crate::dnn::kernel::{Kernels, LANES, PANEL, prefetch};
use crate::dnn::output::Output;
use crate::dnn::{Scratch, Stored, input, share};
use crate::matrix::{Matrix, cut, spans};
use crate::simd::vectorised;
use crate::threads;

/// With the next two, this keeps a tile's patches, its sums and two panels in a core's own cache.
pub(super) const TILE_ROWS: usize = 144;
const TILE_COLUMNS: usize = 512;
const SLAB_DEPTH: usize = 384;
/// The most cache lines to ask for at once. More would fill the core's queue of misses and stall it.
const PREFETCH_BURST: usize = 64;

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
        let (kernels, height, depth) = (Kernels::best(), self.rows.len(), self.filter.depth());
        let strips = height.div_ceil(kernels.rows);
        let slab_depth = cut(depth, depth.div_ceil(SLAB_DEPTH), LANES);
        let sums = sums.reserve::<f32>(TILE_ROWS * TILE_COLUMNS);
        for slab in spans(0..depth, slab_depth) {
            // SAFETY: the tile and the slab are within the patches.
            let patches = unsafe {
                self.patches
                    .block(self.rows.clone(), slab.clone(), gathered)
            };
            for columns in spans(self.columns.clone(), PANEL) {
                let (panel, width) = self.panel(columns.start, slab.clone());
                let mut upcoming = if columns.end == self.columns.end && slab.end < depth {
                    self.panel(
                        self.columns.start,
                        slab.end..depth.min(slab.end + slab_depth),
                    )
                    .0
                } else if columns.end < self.columns.end {
                    self.panel(columns.end, slab.clone()).0
                } else {
                    // The next tile along is most likely this thread's too.
                    let rest = &self.weights[self.filter.panel(self.group, columns.start).0.end..];
                    &rest[..rest.len().min(slab_depth * PANEL)]
                };
                let panel = Matrix::row_major(panel.as_ptr().cast_mut(), slab.len(), width, width);
                let bias = self.bias(columns.clone());
                for rows in spans(0..height, kernels.rows) {
                    // Sums that are finished in one slab all pass through the same few cache lines.
                    let place = if slab_depth == depth {
                        0
                    } else {
                        (columns.start - self.columns.start) * height + rows.start * width
                    };
                    let sums = &mut sums[place..][..rows.len() * width];
                    if slab.start == 0 {
                        repeat(&bias[..width], sums);
                    }
                    for step in spans(0..slab.len(), strips * PREFETCH_BURST * LANES / PANEL) {
                        let share = (step.len() * PANEL / strips).next_multiple_of(LANES);
                        let (now, later) = upcoming.split_at(share.min(upcoming.len()));
                        prefetch(now);
                        upcoming = later;
                        let a = patches.block(rows.clone(), step.clone());
                        let c = Matrix::dense(sums, rows.len(), width);
                        // SAFETY: the shapes agree, panels are whole vectors wide, and `c` is ours.
                        unsafe { kernels.multiply(a, panel.block(step, 0..width), c, true) };
                    }
                    if slab.end == depth {
                        let rows = self.rows.start + rows.start..self.rows.start + rows.end;
                        let output = self.output.part(|y| y.block(rows.clone(), columns.clone()));
                        // SAFETY: the caller's promise.
                        unsafe { output.store(sums, width) };
                    }
                }
            }
        }
    }

    /// One slab of the panel that starts at `column`, and its width.
    fn panel(&self, column: usize, slab: Range<usize>) -> (&[f32], usize) {
        let (place, width) = self.filter.panel(self.group, column);
        (
            &self.weights[place][slab.start * width..slab.end * width],
            width,
        )
    }

    fn bias(&self, columns: Range<usize>) -> [f32; PANEL] {
        let mut widened = [0.0; PANEL];
        if let Some(bias) = self.bias {
            E::widen(&bias[columns], &mut widened);
        }
        widened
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
