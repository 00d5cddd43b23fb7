//! The input as a matrix, with a row for each output pixel and a column for each tap and channel.
//! Only the block that a tile needs next is ever gathered.

use std::ops::Range;

use super::Convolution;
use crate::buffer::Buffer;
use crate::dnn::kernel::LANES;
use crate::dnn::window::overlap;
use crate::dnn::{Stored, Window};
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
    /// A block, which lies in the input or in `buffer`.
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
        if images.is_channels_last {
            let stride = width.next_multiple_of(LANES) + LANES;
            let block = &mut buffer.reserve(height * stride)[..height * stride];
            vectorised(
                #[inline(always)]
                || match filter.inputs() {
                    ..=4 => self.gather_pixels::<4>(rows, columns, block, stride),
                    _ => self.gather_pixels::<LANES>(rows, columns, block, stride),
                },
            );
            Matrix::row_major(block.as_mut_ptr(), height, width, stride)
        } else {
            let block = &mut buffer.reserve(height * width)[..height * width];
            vectorised(
                #[inline(always)]
                || self.gather_planes(rows, columns, block),
            );
            Matrix::dense(block, width, height).transposed()
        }
    }

    /// Fills a row-major block, whose rows have a vector to spare.
    ///
    /// It copies vectors of `N` however few the channels are, and the next tap overwrites the excess.
    #[inline(always)]
    fn gather_pixels<const N: usize>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        block: &mut [f32],
        stride: usize,
    ) {
        let filter = &self.convolution.filter;
        let (input, step) = (self.x, filter.window.stride[1] * filter.in_channels);
        for (tap, channels, column) in self.taps(columns) {
            let length = channels.len().next_multiple_of(N);
            for run in self.runs(rows.clone(), tap) {
                for row in run.padding() {
                    block[row * stride + column..][..length].fill(0.0);
                }
                let first = run.pixel * filter.in_channels + channels.start;
                let places = run
                    .inside
                    .clone()
                    .enumerate()
                    .map(|(index, row)| (first + index * step, row * stride + column));
                if length == N && first + run.inside.len() * step + N <= input.len() {
                    for (from, to) in places {
                        // Loading it whole first spares the compiler from checking for overlap.
                        let vector: [E; N] =
                            std::array::from_fn(|lane| input[from..from + N][lane]);
                        E::widen(&vector, &mut block[to..to + N]);
                    }
                } else {
                    for (from, to) in places {
                        E::widen(&input[from..], &mut block[to..to + length]);
                    }
                }
            }
        }
    }

    /// Fills a dense column-major block.
    #[inline(always)]
    fn gather_planes(&self, rows: Range<usize>, columns: Range<usize>, block: &mut [f32]) {
        let Convolution { filter, images, .. } = self.convolution;
        let (step, plane) = (filter.window.stride[1], images.input_pixels());
        block.fill(0.0);
        for (tap, channels, column) in self.taps(columns) {
            for run in self
                .runs(rows.clone(), tap)
                .filter(|run| !run.inside.is_empty())
            {
                for (column, channel) in (column..).zip(channels.clone()) {
                    let from = &self.x[channel * plane + run.pixel..];
                    let to = &mut block[column * rows.len()..][run.inside.clone()];
                    if step == 1 {
                        E::widen(from, to);
                    } else {
                        for (index, to) in to.iter_mut().enumerate() {
                            *to = from[index * step].to_real();
                        }
                    }
                }
            }
        }
    }

    /// Each tap that has some of `columns`, which channels those are, and where in the block they start.
    #[inline(always)]
    fn taps(&self, columns: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>, usize)> {
        let inputs = self.convolution.filter.inputs();
        (columns.start / inputs..columns.end.div_ceil(inputs)).map(move |tap| {
            let first = tap * inputs;
            let Range { start, end } = overlap(&columns, &(first..first + inputs));
            (tap, start - first..end - first, start - columns.start)
        })
    }

    /// Cuts `rows` where the output's rows end, and finds what `tap` meets in each piece.
    #[inline(always)]
    fn runs(&self, rows: Range<usize>, tap: usize) -> impl Iterator<Item = Run> {
        let Convolution { filter, images, .. } = self.convolution;
        let (window, [height, width]) = (&filter.window, images.output);
        let (tap_y, tap_x) = (tap / window.size[1], tap % window.size[1]);
        let reach = window.outputs_inside(1, tap_x, images.input[1]);
        (rows.start / width..rows.end.div_ceil(width)).map(move |line| {
            let first = line * width;
            let all = overlap(&rows, &(first..first + width));
            let inside = overlap(&all, &(first + reach.start..first + reach.end));
            let in_block = |part: Range<usize>| part.start - rows.start..part.end - rows.start;
            let y = window.source(0, line % height, tap_y);
            if y >= images.input[0] || inside.is_empty() {
                let all = in_block(all);
                return Run {
                    inside: all.end..all.end,
                    all,
                    pixel: 0,
                };
            }
            let x = window.source(1, inside.start - first, tap_x);
            Run {
                all: in_block(all),
                inside: in_block(inside),
                pixel: (line / height * images.input[0] + y) * images.input[1] + x,
            }
        })
    }
}

/// Rows of a block that are neighbours in one row of the output, as one tap sees them.
struct Run {
    all: Range<usize>,
    /// Those for which the tap is not in the padding.
    inside: Range<usize>,
    /// The input pixel of the first of those.
    pixel: usize,
}

impl Run {
    #[inline(always)]
    fn padding(&self) -> impl Iterator<Item = usize> {
        (self.all.start..self.inside.start).chain(self.inside.end..self.all.end)
    }
}
