//! What references in f64 share.

use gpubridge::blas::{Activation, Float};
use gpubridge::{bf16, f16};

/// A type that is compared with f64.
pub trait Real: Float {
    /// A bound on the error of a few roundings.
    const EPSILON: f64;
    /// Rounds.
    fn narrow(value: f64) -> Self;
    /// Exact.
    fn widen(self) -> f64;
}

macro_rules! real {
    ($($real:ty, $epsilon:expr, $narrow:expr;)+) => {$(
        impl Real for $real {
            const EPSILON: f64 = $epsilon;
            fn narrow(value: f64) -> Self {
                $narrow(value)
            }
            fn widen(self) -> f64 {
                self.into()
            }
        }
    )+};
}

real! {
    f16, 1e-3, f16::from_f64;
    bf16, 8e-3, bf16::from_f64;
    f32, 2e-6, |value| value as f32;
    f64, 1e-14, |value| value;
}

/// An activation, from its definition.
pub fn activate(activation: Activation, x: f64) -> f64 {
    use std::f64::consts::PI;
    match activation {
        _ if x.is_nan() => x,
        Activation::Relu => x.max(0.0),
        Activation::Gelu if x.abs() > 9.0 => x.max(0.0),
        // The normal distribution's integral, by its series of positive terms.
        Activation::Gelu => {
            let terms = (1..200).scan(x, |term, i| {
                Some(std::mem::replace(
                    term,
                    *term * x * x / f64::from(2 * i + 1),
                ))
            });
            x * (0.5 + terms.sum::<f64>() * (-x * x / 2.0).exp() / (2.0 * PI).sqrt())
        }
        Activation::GeluTanh => {
            x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        _ => x,
    }
}
