//! Batches of images, the windows that slide over them, and pooling.

use super::Float;
use super::plan::{Layer, elements};
use crate::error::{Result, bail, during};
use crate::ffi::dnn::{DnnKind, ImageShape, WindowShape};
use crate::memory::{AsView, AsViewMut};
use crate::order::Access;
use crate::stream::Stream;

/// The order of a batch's axes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Batch, channel, row, column: PyTorch's default.
    Nchw,
    /// Batch, row, column, channel: the faster on every platform.
    Nhwc,
}

/// The shape of a batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Images {
    /// How many there are.
    pub batch: usize,
    /// Values in each pixel.
    pub channels: usize,
    /// Rows in each image.
    pub height: usize,
    /// Pixels in each row.
    pub width: usize,
    /// How they are stored.
    pub layout: Layout,
}

impl Images {
    /// The elements of a buffer that holds them.
    pub fn elements(&self) -> usize {
        elements(&self.shape())
    }

    pub(super) fn shape(&self) -> [usize; 4] {
        match self.layout {
            Layout::Nchw => [self.batch, self.channels, self.height, self.width],
            Layout::Nhwc => [self.batch, self.height, self.width, self.channels],
        }
    }
}

/// A window that slides over an image. Each pair is the height, then the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Window {
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Window {
    /// With a stride and dilation of 1, and no padding.
    pub const fn new(size: [usize; 2]) -> Self {
        Self {
            size,
            stride: [1, 1],
            padding: [0, 0],
            dilation: [1, 1],
        }
    }

    /// How far it moves between outputs.
    pub const fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// How far it may reach beyond each edge.
    pub const fn padding(self, padding: [usize; 2]) -> Self {
        Self { padding, ..self }
    }

    /// How far apart its taps are.
    pub const fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        // Far beyond any real window, and small enough that no index into one overflows 32 bits.
        const MAX: usize = 1 << 14;
        let within = |pairs: &[[usize; 2]], least| {
            pairs
                .as_flattened()
                .iter()
                .all(|size| (least..=MAX).contains(size))
        };
        if !within(&[self.size, self.stride, self.dilation], 1) || !within(&[self.padding], 0) {
            bail!(
                InvalidArgument,
                "{self:?}: sizes, strides and dilations are 1 to {MAX}, and padding at most that"
            );
        }
        Ok(())
    }

    /// The shape that it makes of `input`, with the same channels.
    pub fn output(&self, input: Images) -> Result<Images> {
        self.check()?;
        let along = |axis: usize, size: usize| {
            let reach = self.dilation[axis] * (self.size[axis] - 1) + 1;
            let room = size
                .checked_add(2 * self.padding[axis])?
                .checked_sub(reach)?;
            (size > 0).then_some(room / self.stride[axis] + 1)
        };
        let (Some(height), Some(width)) = (along(0, input.height), along(1, input.width)) else {
            bail!(
                InvalidArgument,
                "{self:?} does not fit in an image of {} x {}",
                input.height,
                input.width
            );
        };
        Ok(Images {
            height,
            width,
            ..input
        })
    }

    pub(super) fn shape(
        &self,
        [in_channels, out_channels, groups]: [usize; 3],
        layout: Layout,
    ) -> WindowShape {
        let &Self {
            size,
            stride,
            padding,
            dilation,
        } = self;
        WindowShape {
            size,
            stride,
            padding,
            dilation,
            in_channels,
            out_channels,
            groups,
            is_channels_last: layout == Layout::Nhwc,
        }
    }
}

pub(super) fn image_shape(input: Images, output: Images) -> ImageShape {
    ImageShape {
        batch: input.batch,
        input: [input.height, input.width],
        output: [output.height, output.width],
    }
}

/// How each window of a channel becomes one value.
///
/// ```
/// use gpubridge::dnn::{Images, Layout, Pool, Window};
/// # let stream = gpubridge::Device::open("host")?.stream()?;
/// let images = Images { batch: 1, channels: 1, height: 2, width: 2, layout: Layout::Nhwc };
/// let x = stream.upload(&[1.0f32, 2.0, 3.0, 6.0])?;
/// let mut y = stream.zeros(1)?;
/// stream.pool(Pool::Average, Window::new([2, 2]), images, &x, &mut y)?;
/// assert_eq!(stream.download(&y)?.wait()?, [3.0]);
/// # Ok::<(), gpubridge::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pool {
    /// The greatest, or NaN if there is one. Padding is left out.
    Max,
    /// The mean. Padding counts as zeros, as it does by default in PyTorch.
    Average,
}

impl Pool {
    /// As [`Gemm::autotune`](crate::blas::Gemm::autotune), for each shape of input.
    pub const fn autotune(self, autotune: bool) -> Pooling {
        Pooling {
            pool: self,
            autotune,
        }
    }
}

/// A [`Pool`] and its options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pooling {
    pool: Pool,
    autotune: bool,
}

impl From<Pool> for Pooling {
    fn from(pool: Pool) -> Self {
        pool.autotune(false)
    }
}

impl Stream {
    /// Pools `x` into `y`, whose shape is [`Window::output`]. Padding is at most half the window.
    pub fn pool<T: Float>(
        &self,
        pool: impl Into<Pooling>,
        window: Window,
        input: Images,
        x: &impl AsView<Element = T>,
        y: &mut impl AsViewMut<Element = T>,
    ) -> Result<()> {
        let Pooling { pool, autotune } = pool.into();
        during("pool", || {
            let output = window.output(input)?;
            if (0..2).any(|axis| 2 * window.padding[axis] > window.size[axis]) {
                bail!(
                    InvalidArgument,
                    "{window:?} has padding of more than half its size"
                );
            }
            let mut layer = Layer::new(
                if pool == Pool::Max {
                    DnnKind::MaxPool
                } else {
                    DnnKind::AveragePool
                },
                T::DTYPE,
            );
            layer.autotune = autotune;
            layer.problem.window = window.shape([input.channels; 3], input.layout);
            layer.problem.images = image_shape(input, output);
            layer.operands.x =
                layer.operand("the input", x.as_view().span, &input.shape(), Access::Read)?;
            layer.output(y.as_view_mut().span, &output.shape())?;
            // SAFETY: each operand was checked against the problem.
            unsafe { layer.run(self) }
        })
    }
}
