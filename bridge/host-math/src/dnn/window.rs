//! The geometry of convolution and pooling. Each pair is the height, then the width.

use std::ops::Range;

/// A window that slides over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// How many taps it has.
    pub size: [usize; 2],
    /// How far it moves between outputs.
    pub stride: [usize; 2],
    /// How far it may reach beyond each edge.
    pub padding: [usize; 2],
    /// How far apart its taps are.
    pub dilation: [usize; 2],
}

/// A batch of images, before and after a window has slid over them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Images {
    /// How many there are.
    pub batch: usize,
    /// The size of each input.
    pub input: [usize; 2],
    /// The size of each output.
    pub output: [usize; 2],
    /// Whether they are stored as NHWC, and not NCHW.
    pub is_channels_last: bool,
}

impl Window {
    pub(super) fn taps(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// Where along `axis` an output's tap falls. Padding on either side is beyond the far edge.
    #[inline(always)]
    pub(super) fn source(&self, axis: usize, output: usize, tap: usize) -> usize {
        (output * self.stride[axis] + tap * self.dilation[axis]).wrapping_sub(self.padding[axis])
    }

    /// The outputs along `axis` for which `tap` falls within an input of `size`.
    pub(super) fn outputs_inside(&self, axis: usize, tap: usize, size: usize) -> Range<usize> {
        let first_reaching = |edge: usize| {
            (edge + self.padding[axis])
                .saturating_sub(tap * self.dilation[axis])
                .div_ceil(self.stride[axis])
        };
        first_reaching(0)..first_reaching(size)
    }
}

impl Images {
    pub(super) fn input_pixels(&self) -> usize {
        self.input[0] * self.input[1]
    }

    pub(super) fn output_pixels(&self) -> usize {
        self.output[0] * self.output[1]
    }
}

/// What two ranges share. Its start is never beyond its end.
#[inline(always)]
pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}
