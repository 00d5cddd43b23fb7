//! The input as a matrix, with a row for each output pixel and a column for each tap and channel.
//! Only the block that a tile needs next is ever gathered.

use std::ops::Range;

use super::Convolution;
use super::tiles::TILE_ROWS;
use crate::buffer::Buffer;
use crate::dnn::window::overlap;
use crate::dnn::{Images, Stored, Window};
use crate::matrix::Matrix;
use crate::simd::vectorised;

/// The patches of one group: for the whole batch if channels are last, or else for one image.
pub(super) struct Patches<'a, E> {
    pub convolution: &'a Convolution,
    /// The input, from the group's first channel on.
    pub x: &'a [E],
}

impl Convolution {
    /// Whether each patch is just the pixel in the same place.
    pub(super) fn is_pointwise(&self) -> bool {
        let Window {
            size,
            stride,
            padding,
            ..
        } = self.filter.window;
        (size, stride, padding) == ([1, 1], [1, 1], [0, 0])
    }
}

impl<E: Stored> Patches<'_, E> {
    /// A block of at most [`TILE_ROWS`], which lies in the input or in `buffer`.
    ///
    /// # Safety
    ///
    /// The block is within the matrix.
    pub unsafe fn block(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        buffer: &mut Buffer,
    ) -> Matrix<f32> {
        let Convolution { filter, images, .. } = self.convolution;
        let (height, width) = (rows.len(), columns.len());
        if self.convolution.is_pointwise() {
            let start = self.x.as_ptr().cast_mut();
            // SAFETY: the caller's promise. The input is only read.
            return unsafe {
                if images.is_channels_last {
                    let x = Matrix::row_major(start, rows.end, columns.end, filter.in_channels);
                    buffer.widened(x.block(rows, columns))
                } else {
                    let x = Matrix::row_major(start, columns.end, rows.end, images.input_pixels());
                    buffer.copy_of(x.transposed().block(rows, columns))
                }
            };
        }
        let block = &mut buffer.reserve(height * width)[..height * width];
        if images.is_channels_last {
            vectorised(
                #[inline(always)]
                || self.gather_pixels(rows, columns, block),
            );
            Matrix::dense(block, height, width)
        } else {
            self.gather_planes(rows, columns, block);
            Matrix::dense(block, width, height).transposed()
        }
    }

    /// Copies runs of neighbouring input into a row-major block.
    #[inline(always)]
    fn gather_pixels(&self, rows: Range<usize>, columns: Range<usize>, block: &mut [f32]) {
        let Convolution { filter, images, .. } = self.convolution;
        let (window, [height, width]) = (&filter.window, images.input.map(|size| size as isize));
        let (inputs, channels) = (filter.inputs(), filter.in_channels as isize);
        let taps_are_adjacent = filter.groups == 1 && window.dilation[1] == 1;
        let taps_per_run = if taps_are_adjacent { window.size[1] } else { 1 };
        let run_length = taps_per_run * inputs;

        for run in columns.start / run_length..columns.end.div_ceil(run_length) {
            let (tap, first) = (run * taps_per_run, run * run_length);
            let (tap_y, tap_x) = (tap / window.size[1], tap % window.size[1]);
            let wanted = overlap(&columns, &(first..first + run_length));
            let patches = block.chunks_exact_mut(columns.len());
            for (patch, [image, y, x]) in patches.zip(pixels(images, rows.start)) {
                let to = &mut patch[wanted.start - columns.start..][..wanted.len()];
                let (y, x) = (window.source(0, y, tap_y), window.source(1, x, tap_x));
                let column_at = |edge: isize| first + (edge - x).max(0) as usize * inputs;
                let mut inside = overlap(&wanted, &(column_at(0)..column_at(width)));
                if !(0..height).contains(&y) {
                    inside.end = inside.start;
                }
                if inside.len() < to.len() {
                    to.fill(0.0);
                }
                if !inside.is_empty() {
                    let pixel = (image as isize * height + y) * width + x;
                    let start = (pixel * channels + (inside.start - first) as isize) as usize;
                    let to = &mut to[inside.start - wanted.start..][..inside.len()];
                    E::widen(&self.x[start..][..inside.len()], to);
                }
            }
        }
    }

    /// Fills a column-major block. All of a tap's channels share one table of places in a plane.
    fn gather_planes(&self, rows: Range<usize>, columns: Range<usize>, block: &mut [f32]) {
        const PADDING: usize = usize::MAX;

        let Convolution { filter, images, .. } = self.convolution;
        let (window, inputs, plane) = (&filter.window, filter.inputs(), images.input_pixels());
        let places = &mut [PADDING; TILE_ROWS][..rows.len()];
        let mut lines = block.chunks_exact_mut(rows.len());
        for tap in columns.start / inputs..columns.end.div_ceil(inputs) {
            let (tap_y, tap_x) = (tap / window.size[1], tap % window.size[1]);
            for (place, [_, y, x]) in places.iter_mut().zip(pixels(images, rows.start)) {
                // Negative coordinates wrap to beyond the far edge.
                let y = window.source(0, y, tap_y) as usize;
                let x = window.source(1, x, tap_x) as usize;
                let is_inside = y < images.input[0] && x < images.input[1];
                *place = if is_inside {
                    y * images.input[1] + x
                } else {
                    PADDING
                };
            }
            let first = tap * inputs;
            for (column, line) in overlap(&columns, &(first..first + inputs)).zip(&mut lines) {
                let plane = &self.x[(column - first) * plane..][..plane];
                for (to, &place) in line.iter_mut().zip(&*places) {
                    *to = plane.get(place).map_or(0.0, |value| value.to_real());
                }
            }
        }
    }
}

/// The image, row and column of each output pixel from `first` on.
#[inline(always)]
fn pixels(images: &Images, first: usize) -> impl Iterator<Item = [usize; 3]> {
    let [height, width] = images.output;
    let start = [
        first / width / height,
        first / width % height,
        first % width,
    ];
    std::iter::successors(Some(start), move |&[image, y, x]| {
        Some(if x + 1 < width {
            [image, y, x + 1]
        } else if y + 1 < height {
            [image, y + 1, 0]
        } else {
            [image + 1, 0, 0]
        })
    })
}
