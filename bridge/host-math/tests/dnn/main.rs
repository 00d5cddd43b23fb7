//! Layers against plain `f64` loops, on seeded random shapes.

macro_rules! for_every_type {
    ($($test:ident),*) => {$(
        mod $test {
            #[test] fn f16() { super::$test::<half::f16>() }
            #[test] fn bf16() { super::$test::<half::bf16>() }
            #[test] fn f32() { super::$test::<f32>() }
        }
    )*};
}

mod attention;
mod images;
mod rows;

use std::fmt::Debug;
use std::ptr;

use fastrand::Rng;
use gpubridge_host_math::dnn::Float;
use num_traits::AsPrimitive;

trait Stored: num_traits::Float + AsPrimitive<f64> {
    const FLOAT: Float;

    fn of(value: f64) -> Self {
        Self::from(value).unwrap()
    }
}

impl Stored for half::f16 {
    const FLOAT: Float = Float::F16;
}
impl Stored for half::bf16 {
    const FLOAT: Float = Float::Bf16;
}
impl Stored for f32 {
    const FLOAT: Float = Float::F32;
}

/// Values within `magnitude` of zero.
fn random<T: Stored>(rng: &mut Rng, length: usize, magnitude: f64) -> Vec<T> {
    let value = |_| T::of((rng.f64() * 2.0 - 1.0) * magnitude);
    (0..length).map(value).collect()
}

/// What an output holds first. No layer here would compute it.
fn unwritten<T: Stored>(length: usize) -> Vec<T> {
    vec![T::of(-8192.0); length]
}

fn or_null<T>(values: &Option<Vec<T>>) -> *const u8 {
    values
        .as_ref()
        .map_or(ptr::null(), |values| values.as_ptr().cast())
}

fn or_zero<T: Stored>(values: &Option<Vec<T>>, index: usize) -> f64 {
    values.as_ref().map_or(0.0, |values| values[index].as_())
}

/// Allows one rounding to `T`, and `slack` for the arithmetic in `f32`.
#[track_caller]
fn assert_close<T: Stored>(actual: &[T], expected: &[f64], slack: f64, case: &impl Debug) {
    assert_eq!(actual.len(), expected.len());
    let (half_step, least) = (T::epsilon().as_() / 2.0, T::min_positive_value().as_());
    for (index, (actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let actual = actual.as_();
        let is_close = if expected.is_finite() {
            (actual - expected).abs() <= half_step * expected.abs().max(least) + slack
        } else {
            actual == expected || actual.is_nan() && expected.is_nan()
        };
        assert!(
            is_close,
            "element {index} is {actual}, not {expected}, in {case:?}"
        );
    }
}

fn plain_softmax(scores: &[f64]) -> Vec<f64> {
    let max = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let sum: f64 = scores.iter().map(|score| (score - max).exp()).sum();
    scores
        .iter()
        .map(|score| (score - max).exp() / sum)
        .collect()
}
