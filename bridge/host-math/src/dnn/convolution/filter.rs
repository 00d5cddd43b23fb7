//! A convolution's weights, and the form that they are packed in.
//!
//! Each group is a matrix with a row for each tap and input channel, in that order, and a column for
//! each output channel. It is stored in `f32` as one dense panel of columns after another, padded
//! with zeros to whole vectors. A depthwise filter is instead one row of channels for each tap.

use std::ops::Range;

use crate::dnn::kernel::{LANES, PANEL};
use crate::dnn::{Float, Stored, Window, input, share};
use crate::matrix::Matrix;

/// The shape of a convolution's weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter {
    /// Where the taps fall.
    pub window: Window,
    /// Channels of the input.
    pub in_channels: usize,
    /// Channels of the output.
    pub out_channels: usize,
    /// Divides both numbers of channels.
    pub groups: usize,
}

impl Filter {
    /// How many `f32`s [`pack`] writes.
    pub fn packed_len(&self) -> usize {
        if self.is_depthwise() {
            self.window.taps() * self.groups
        } else {
            self.groups * self.depth() * self.outputs().next_multiple_of(LANES)
        }
    }

    pub(super) fn is_depthwise(&self) -> bool {
        self.in_channels == self.groups && self.out_channels == self.groups
    }

    /// The input channels of a group.
    pub(super) fn inputs(&self) -> usize {
        self.in_channels / self.groups
    }

    /// The output channels of a group.
    pub(super) fn outputs(&self) -> usize {
        self.out_channels / self.groups
    }

    /// The rows of a group's matrix.
    pub(super) fn depth(&self) -> usize {
        self.window.taps() * self.inputs()
    }

    /// Where the panel that starts at `column` of a group is packed, and how wide it is there.
    pub(super) fn panel(&self, group: usize, column: usize) -> (Range<usize>, usize) {
        let (padded, depth) = (self.outputs().next_multiple_of(LANES), self.depth());
        let (start, width) = (
            (group * padded + column) * depth,
            PANEL.min(padded - column),
        );
        (start..start + width * depth, width)
    }
}

/// Packs weights that are in PyTorch's order, `[out_channels, in_channels / groups, height, width]`,
/// for images of any size and layout. `to` has room for [`Filter::packed_len`].
///
/// # Safety
///
/// See [the module](crate::dnn#safety).
pub unsafe fn pack(float: Float, filter: &Filter, from: *const u8, to: *mut f32) {
    // SAFETY: the caller's promise.
    unsafe { with_element!(float, run(filter, from, to)) }
}

/// # Safety
///
/// As for [`pack`], with elements of type `E`.
unsafe fn run<E: Stored>(filter: &Filter, from: *const u8, to: *mut f32) {
    let (taps, depth, outputs) = (filter.window.taps(), filter.depth(), filter.outputs());
    // SAFETY: the caller's promise.
    let from = unsafe { input::<E>(from, filter.out_channels * depth) };
    let to = Matrix::row_major(to, 1, filter.packed_len(), 0);
    let fill = |channels: Range<usize>, (place, width): (Range<usize>, usize)| {
        // SAFETY: each call has its own part of the caller's memory.
        let panel = unsafe { to.block(0..1, place).row_mut(0) };
        panel.fill(0.0);
        for (column, channel) in channels.enumerate() {
            let kernels = from[channel * depth..][..depth].chunks_exact(taps);
            let inputs = kernels.len();
            for (input, kernel) in kernels.enumerate() {
                for (tap, weight) in kernel.iter().enumerate() {
                    panel[(tap * inputs + input) * width + column] = weight.to_real();
                }
            }
        }
    };
    if filter.is_depthwise() {
        return fill(0..filter.groups, (0..filter.packed_len(), filter.groups));
    }
    let across = outputs.div_ceil(PANEL);
    share(filter.groups * across, depth * PANEL, &|panels, _| {
        for index in panels {
            let (group, column) = (index / across, index % across * PANEL);
            let first = group * outputs;
            let channels = first + column..first + outputs.min(column + PANEL);
            fill(channels, filter.panel(group, column));
        }
    });
}
