use super::plan::check_shape;
use super::rows::count_rows;
use super::{Activation, Conv, Convolution, Float, Images, Layout, Window};
use crate::blas::Gemm;
use crate::error::{Result, bail, during};
use crate::memory::{AsView, AsViewMut, View};
use crate::stream::Stream;

/// A fully connected layer with its own copy of its weights, in the form that its device likes best.
///
/// ```
/// use gpubridge::dnn::Activation;
/// # let stream = gpubridge::Device::open("host")?.stream()?;
/// let weights = stream.upload(&[3.0f32, 4.0, -5.0, 1.0])?;
/// let layer = stream.prepare_linear(2, &weights, None, Activation::Relu)?;
/// let mut y = stream.zeros(2)?;
/// stream.linear(&layer, &stream.upload(&[1.0, 2.0])?, &mut y)?;
/// assert_eq!(stream.download(&y)?.wait()?, [11.0, 0.0]);
/// # Ok::<(), gpubridge::Error>(())
/// ```
#[derive(Debug)]
pub struct Linear<T> {
    /// Of one pixel for each row.
    convolution: Convolution<T>,
    inputs: usize,
    outputs: usize,
    activation: Activation,
    autotune: bool,
}

impl<T> Linear<T> {
    /// As [`Gemm::autotune`], for each number of rows.
    #[must_use]
    pub fn autotune(mut self, autotune: bool) -> Self {
        self.convolution.conv = self.convolution.conv.autotune(autotune);
        Self { autotune, ..self }
    }

    /// The length of a row of its input.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The length of a row of its output.
    pub fn outputs(&self) -> usize {
        self.outputs
    }
}

impl Stream {
    /// Packs the weights of a layer whose input rows have `inputs` elements, once. They are in
    /// PyTorch's order: `[outputs, inputs]`.
    pub fn prepare_linear<T: Float>(
        &self,
        inputs: usize,
        weights: &impl AsView<Element = T>,
        bias: Option<View<'_, T>>,
        activation: Activation,
    ) -> Result<Linear<T>> {
        let weights = weights.as_view();
        during("preparing a linear layer", || {
            let outputs = count_rows("the weights", weights.len(), inputs)?;
            if outputs == 0 {
                bail!(InvalidArgument, "it has no weights");
            }
            let conv = Conv::new(inputs, outputs, Window::new([1, 1]), Layout::Nhwc)
                .activation(activation);
            Ok(Linear {
                convolution: self.prepare(conv, weights, bias)?,
                inputs,
                outputs,
                activation,
                autotune: false,
            })
        })
    }

    /// Queues `y = activation(x * weights' + bias)`, for however many rows `x` has.
    pub fn linear<T: Float>(
        &self,
        layer: &Linear<T>,
        x: &impl AsView<Element = T>,
        y: &mut impl AsViewMut<Element = T>,
    ) -> Result<()> {
        let (x, mut y) = (x.as_view(), y.as_view_mut());
        let Linear {
            ref convolution,
            inputs,
            outputs,
            activation,
            autotune,
        } = *layer;
        during("linear", || {
            let rows = count_rows("the input", x.len(), inputs)?;
            check_shape("the output", y.len(), &[rows, outputs])?;
            if convolution.is_packed {
                let pixels = Images {
                    batch: rows,
                    channels: inputs,
                    height: 1,
                    width: 1,
                    layout: Layout::Nhwc,
                };
                return self.convolve_spans(convolution, pixels, x.span, None, y.span);
            }
            let gemm = Gemm::new(rows, outputs, inputs)
                .transpose_b(true)
                .activation(activation)
                .autotune(autotune);
            match &convolution.bias {
                Some(bias) => self.gemm_bias(gemm, &x, &convolution.weights, bias, &mut y),
                None => self.gemm(gemm, &x, &convolution.weights, &mut y),
            }
        })
    }
}
