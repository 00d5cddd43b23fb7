//! The element types, and the limits of their arithmetic.

use std::fmt;

use gpubridge::{bf16, blas::Float, f16};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    F16,
    Bf16,
    F32,
    F64,
}

impl Type {
    pub fn dtype(self) -> gpubridge::DType {
        match self {
            Self::F16 => gpubridge::DType::F16,
            Self::Bf16 => gpubridge::DType::BF16,
            Self::F32 => gpubridge::DType::F32,
            Self::F64 => gpubridge::DType::F64,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dtype().fmt(f)
    }
}

pub trait Number: Float + Into<f64> {
    /// What products are summed in.
    type Sum: Number;
    const EPSILON: Self;
    const MIN_POSITIVE: Self;
    const MAX: Self;
    /// A signalling NaN. Arithmetic yields only quiet ones, so no product holds this.
    const UNWRITTEN: Self;

    fn nearest(value: f64) -> Self;
    fn swap_bytes(self) -> Self;
    fn is_unwritten(self) -> bool;
}

macro_rules! number {
    ($type:ident, $sum:ident, $nearest:expr) => {
        impl Number for $type {
            type Sum = $sum;
            const EPSILON: Self = $type::EPSILON;
            const MIN_POSITIVE: Self = $type::MIN_POSITIVE;
            const MAX: Self = $type::MAX;
            const UNWRITTEN: Self = $type::from_bits($type::INFINITY.to_bits() | 0x2b);

            fn nearest(value: f64) -> Self {
                $nearest(value)
            }

            fn swap_bytes(self) -> Self {
                Self::from_bits(self.to_bits().swap_bytes())
            }

            fn is_unwritten(self) -> bool {
                self.to_bits() == Self::UNWRITTEN.to_bits()
            }
        }
    };
}

number!(f16, f32, f16::from_f64);
number!(bf16, f32, bf16::from_f64);
number!(f32, f32, |value| value as f32);
number!(f64, f64, |value| value);
