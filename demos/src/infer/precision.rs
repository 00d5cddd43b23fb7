use gpubridge::dnn::Float;
use gpubridge::{bf16, f16};

/// The type of a model's weights and activations. Sums are always in f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    /// Single precision, without TF32
    #[default]
    F32,
    /// Half precision: the fastest on a GPU
    F16,
    /// As fast, with more range and fewer digits
    Bf16,
}

/// The element of each [`Precision`].
pub trait Number: Float + Into<f32> {
    fn round(value: f32) -> Self;
}

impl Number for f32 {
    fn round(value: f32) -> Self {
        value
    }
}

impl Number for f16 {
    fn round(value: f32) -> Self {
        Self::from_f32(value)
    }
}

impl Number for bf16 {
    fn round(value: f32) -> Self {
        Self::from_f32(value)
    }
}

/// Stops an overflow, or a NaN among the weights, from passing as an answer.
pub fn ensure_finite(outputs: &[f32]) -> anyhow::Result<()> {
    anyhow::ensure!(
        outputs.iter().all(|value| value.is_finite()),
        "the model's output is not finite: its weights are damaged, or it overflows f16 and needs --dtype bf16 or f32"
    );
    Ok(())
}
