//! Decides whether an entry of a product is one that correct arithmetic could have given.

use crate::number::Number;

/// A dot product in f64.
#[derive(Default)]
pub struct Reference {
    /// The sum of the terms whose factors are finite, and of their magnitudes.
    finite: f64,
    magnitude: f64,
    /// The sum of the other terms: 0, infinite or NaN, whatever the order.
    special: f64,
    terms: f64,
}

impl Reference {
    pub fn dot<T: Number>(row: &[T], column: &[T]) -> Self {
        let mut sum = Self {
            terms: row.len() as f64,
            ..Self::default()
        };
        for (&a, &b) in row.iter().zip(column) {
            let (a, b): (f64, f64) = (a.into(), b.into());
            if a.is_finite() && b.is_finite() {
                sum.finite += a * b;
                sum.magnitude += (a * b).abs();
            } else {
                sum.special += a * b;
            }
        }
        sum
    }

    pub fn value(&self) -> f64 {
        if self.special == 0.0 {
            self.finite
        } else {
            self.special
        }
    }

    /// How far off `entry` is, as a fraction of the terms' magnitudes, where that means anything.
    pub fn error(&self, entry: f64) -> Option<f64> {
        Some((entry - self.value()).abs() / self.magnitude).filter(|error| error.is_finite())
    }

    /// Whether summing in `T::Sum`, in some order, and rounding to `T` can give `entry`.
    pub fn admits<T: Number>(&self, entry: T) -> bool {
        let entry: f64 = entry.into();
        let drift = self.drift::<T::Sum>() + self.drift::<f64>();
        let can_overflow = self.magnitude + drift > T::Sum::MAX.into();
        if self.special != 0.0 {
            return entry == self.special
                || entry.is_nan() && (self.special.is_nan() || can_overflow);
        }
        if can_overflow && !(entry.is_finite() && self.finite.is_finite()) {
            return true;
        }
        let rounding = T::EPSILON.into() * (self.finite.abs() + drift + T::MIN_POSITIVE.into());
        if entry.is_infinite() {
            return entry.signum() * self.finite + drift + rounding > T::MAX.into();
        }
        (entry - self.finite).abs() <= drift + rounding
    }

    /// The most that a sum in `S` can be off: each term is rounded at most `terms` times, and each
    /// step may flush to zero. A rounding costs a whole epsilon, since tensor cores truncate.
    fn drift<S: Number>(&self) -> f64 {
        let growth = (self.terms * S::EPSILON.into()).exp_m1().min(f64::MAX);
        growth * self.magnitude + 2.0 * self.terms * S::MIN_POSITIVE.into()
    }
}

#[cfg(test)]
mod tests {
    use gpubridge::f16;

    use super::*;

    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;

    /// Which of 0, 1, infinity, minus infinity and NaN the dot product may be.
    fn admitted<T: Number>(row: [f64; 2], column: [f64; 2]) -> String {
        let reference = Reference::dot(&row.map(T::nearest), &column.map(T::nearest));
        let mut entries = vec![0.0, 1.0, INF, -INF, NAN];
        entries.retain(|&entry| reference.admits(T::nearest(entry)));
        format!("{entries:?}")
    }

    #[test]
    fn admits_rounding_but_not_a_lost_term_or_lost_precision() {
        let row: Vec<f32> = (1..=100).map(|i| 1.0 / i as f32).collect();
        let reference = Reference::dot(&row, &row);
        let squares = || row.iter().map(|x| x * x);
        assert!(reference.admits(squares().sum::<f32>()));
        assert!(reference.admits(squares().rev().sum::<f32>()));
        assert!(!reference.admits(squares().take(99).sum::<f32>()));
        assert!(!reference.admits(f16::from_f32(squares().sum()).to_f32()));
    }

    #[test]
    fn special_inputs_admit_only_what_ieee_754_gives() {
        assert_eq!(admitted::<f32>([0.5, 0.5], [1.0, 1.0]), "[1.0]");
        assert_eq!(admitted::<f32>([NAN, 1.0], [1.0, 1.0]), "[NaN]");
        assert_eq!(admitted::<f32>([INF, 1.0], [0.0, 1.0]), "[NaN]");
        assert_eq!(admitted::<f32>([INF, INF], [1.0, -1.0]), "[NaN]");
        assert_eq!(admitted::<f32>([INF, 1.0], [-1.0, 1.0]), "[-inf]");
    }

    #[test]
    fn overflow_and_underflow_are_admitted_only_where_they_can_happen() {
        assert_eq!(admitted::<f16>([300.0, 1.0], [300.0, 1.0]), "[inf]");
        assert_eq!(admitted::<f16>([300.0, 300.0], [300.0, -300.0]), "[0.0]");
        assert_eq!(admitted::<f16>([1e-5, 0.0], [1e-5, 0.0]), "[0.0]");
        assert_eq!(admitted::<f32>([INF, 1e30], [1.0, -1e30]), "[inf, NaN]");
        assert!(admitted::<f32>([1e30, 1e30], [1e30, -1e30]).contains("NaN"));
        assert!(admitted::<f64>([1e300, 1.0], [1e300, 1.0]).contains("inf"));
    }
}
