//! Layers that work along each row of a matrix: softmax and norms.

use super::Float;
use super::plan::Layer;
use crate::error::{Result, bail, during};
use crate::ffi::dnn::DnnKind;
use crate::memory::{AsView, AsViewMut, Span, View, ViewMut};
use crate::order::Access;
use crate::stream::Stream;

pub(super) fn count_rows(name: &str, len: usize, columns: usize) -> Result<usize> {
    if !len.is_multiple_of(columns) {
        bail!(
            InvalidArgument,
            "{name} has {len} elements, which are not rows of {columns}"
        );
    }
    Ok(len.checked_div(columns).unwrap_or(0))
}

/// A norm along each row, and its parameters. A row is as long as the scale.
///
/// ```
/// use gpubridge::dnn::{Norm, Residual};
/// # let stream = gpubridge::Device::open("host")?.stream()?;
/// let (scale, x) = (stream.full(2, 3.0f32)?, stream.upload(&[1.0, 5.0])?);
/// let mut y = stream.zeros(2)?;
/// stream.normalize(Norm::layer(&scale, 0.0), &x, Residual::None, &mut y)?;
/// assert_eq!(stream.download(&y)?.wait()?, [-3.0, 3.0]);
/// # Ok::<(), gpubridge::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Norm<'a, T> {
    kind: DnnKind,
    scale: View<'a, T>,
    bias: Option<View<'a, T>>,
    epsilon: f32,
    autotune: bool,
}

impl<'a, T: Float> Norm<'a, T> {
    /// `(x - mean) / sqrt(variance + epsilon) * scale`
    pub fn layer(scale: &'a impl AsView<Element = T>, epsilon: f32) -> Self {
        Self {
            kind: DnnKind::LayerNorm,
            scale: scale.as_view(),
            bias: None,
            epsilon,
            autotune: false,
        }
    }

    /// `x / sqrt(mean(x^2) + epsilon) * scale`
    pub fn rms(scale: &'a impl AsView<Element = T>, epsilon: f32) -> Self {
        Self {
            kind: DnnKind::RmsNorm,
            ..Self::layer(scale, epsilon)
        }
    }

    /// Added last.
    pub fn bias(self, bias: &'a impl AsView<Element = T>) -> Self {
        Self {
            bias: Some(bias.as_view()),
            ..self
        }
    }

    /// As [`Gemm::autotune`](crate::blas::Gemm::autotune), for each number of rows.
    pub fn autotune(self, autotune: bool) -> Self {
        Self { autotune, ..self }
    }
}

/// What is added to a norm's input first.
pub enum Residual<'a, T> {
    /// Nothing.
    None,
    /// This, as where the norm follows a block.
    Add(View<'a, T>),
    /// This, which is then replaced by the sum, as where the norm comes before the next block.
    Accumulate(ViewMut<'a, T>),
}

fn over_rows<'a, T: Float>(
    kind: DnnKind,
    columns: usize,
    x: Span<'a>,
    y: Span<'a>,
) -> Result<Layer<'a>> {
    let mut layer = Layer::new(kind, T::DTYPE);
    let rows = count_rows("the input", x.len, columns)?;
    (layer.problem.rows, layer.problem.columns) = (rows, columns);
    layer.operands.x = layer.hold(x, Access::Read);
    layer.output(y, &[rows, columns])?;
    Ok(layer)
}

impl Stream {
    /// Queues the softmax of each row of `columns` elements.
    pub fn softmax<T: Float>(
        &self,
        columns: usize,
        x: &impl AsView<Element = T>,
        y: &mut impl AsViewMut<Element = T>,
    ) -> Result<()> {
        during("softmax", || {
            let layer = over_rows::<T>(
                DnnKind::Softmax,
                columns,
                x.as_view().span,
                y.as_view_mut().span,
            )?;
            // SAFETY: each operand was checked against the problem.
            unsafe { layer.run(self) }
        })
    }

    /// Queues `y = norm(x + residual)`.
    pub fn normalize<T: Float>(
        &self,
        norm: Norm<'_, T>,
        x: &impl AsView<Element = T>,
        residual: Residual<'_, T>,
        y: &mut impl AsViewMut<Element = T>,
    ) -> Result<()> {
        during("normalize", || {
            let columns = norm.scale.len();
            let mut layer =
                over_rows::<T>(norm.kind, columns, x.as_view().span, y.as_view_mut().span)?;
            layer.autotune = norm.autotune;
            layer.problem.constant = norm.epsilon.to_bits();
            layer.operands.weights = layer.hold(norm.scale.span, Access::Read);
            if let Some(bias) = norm.bias {
                layer.problem.has_bias = true;
                layer.operands.bias =
                    layer.operand("the bias", bias.span, &[columns], Access::Read)?;
            }
            let residual = match residual {
                Residual::None => None,
                Residual::Add(view) => Some((view.span, Access::Read)),
                Residual::Accumulate(view) => Some((view.span, Access::Write)),
            };
            if let Some((span, access)) = residual {
                (layer.problem.has_residual, layer.problem.has_sum) =
                    (true, access == Access::Write);
                layer.operands.residual =
                    layer.operand("the residual", span, &[layer.problem.rows, columns], access)?;
                layer.operands.sum = if layer.problem.has_sum {
                    span.address
                } else {
                    0
                };
            }
            // SAFETY: each operand was checked against the problem.
            unsafe { layer.run(self) }
        })
    }
}
