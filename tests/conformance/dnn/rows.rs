//! Softmax and norms.

use gpubridge::dnn::{Float, Norm, Residual};
use gpubridge_tests::{Case, Outcome, Real, Target, case};

use super::trial::{Problem, Trial};

pub fn cases() -> Vec<Case> {
    vec![case!(softmax), case!(norms), case!(long_and_empty_rows)]
}

const COLUMNS: [usize; 10] = [1, 2, 7, 8, 24, 100, 129, 384, 1000, 1032];

#[derive(Debug)]
struct Softmax {
    rows: usize,
    columns: usize,
}

pub fn softmax_of(scores: &[f64]) -> Vec<f64> {
    let greatest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let weights = scores.iter().map(|score| (score - greatest).exp());
    let total: f64 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}

impl Problem for Softmax {
    fn check<T: Real + Float>(&self, trial: &mut Trial) -> Outcome {
        let &Self { rows, columns } = self;
        let x = trial.input_with::<T>(rows * columns, |index, value| {
            match (index / columns, index % columns) {
                // Each of these would overflow or vanish without the shift by the greatest.
                (1, _) => 4.0 * value + 200.0,
                (2, _) => 4.0 * value - 200.0,
                (3, 0) | (4, _) => f64::NEG_INFINITY,
                (5, 1) => f64::NAN,
                (6, 0) => f64::INFINITY,
                _ => 4.0 * value,
            }
        });
        let mut y = trial.output(rows * columns);
        trial
            .stream
            .softmax(columns, &x.view(), &mut y.view_mut())?;
        let expected: Vec<_> = x
            .values
            .chunks(columns.max(1))
            .flat_map(softmax_of)
            .collect();
        trial.compare(&y, &expected, 1.0 / columns as f64)
    }
}

pub fn softmax(target: Target) -> Outcome {
    Trial::new(target)?.sample(36, |trial| Softmax {
        rows: trial.size(6..=11),
        columns: trial.pick(&COLUMNS),
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Added {
    Nothing,
    Residual,
    Accumulated,
}

#[derive(Debug)]
struct Normalize {
    rows: usize,
    columns: usize,
    is_rms: bool,
    has_bias: bool,
    added: Added,
    autotune: bool,
}

impl Problem for Normalize {
    fn check<T: Real + Float>(&self, trial: &mut Trial) -> Outcome {
        const EPSILON: f32 = 0.1;
        let &Self {
            rows,
            columns,
            added,
            ..
        } = self;
        let x = trial.input_with::<T>(rows * columns, |index, value| {
            match (index / columns, index % columns) {
                (2, 0) => f64::NAN,
                _ => value + 0.5,
            }
        });
        let [scale, bias, mut residual] =
            [columns, columns, rows * columns].map(|len| trial.input::<T>(len));
        let mut y = trial.output(rows * columns);

        let views = [scale.view(), bias.view()];
        let norm = if self.is_rms { Norm::rms } else { Norm::layer }(&views[0], EPSILON);
        let norm = if self.has_bias {
            norm.bias(&views[1])
        } else {
            norm
        };
        let argument = match added {
            Added::Nothing => Residual::None,
            Added::Residual => Residual::Add(residual.view()),
            Added::Accumulated => Residual::Accumulate(residual.view_mut()),
        };
        trial.stream.normalize(
            norm.autotune(self.autotune),
            &x.view(),
            argument,
            &mut y.view_mut(),
        )?;

        let sum = |(x, residual): (&f64, &f64)| {
            if added == Added::Nothing {
                *x
            } else {
                x + residual
            }
        };
        let sums: Vec<_> = x.values.iter().zip(&residual.values).map(sum).collect();
        let mut expected = Vec::new();
        for row in sums.chunks(columns.max(1)) {
            let mean = if self.is_rms {
                0.0
            } else {
                row.iter().sum::<f64>() / columns as f64
            };
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / columns as f64;
            for (column, x) in row.iter().enumerate() {
                let bias = if self.has_bias {
                    bias.values[column]
                } else {
                    0.0
                };
                expected.push(
                    (x - mean) / (variance + f64::from(EPSILON)).sqrt() * scale.values[column]
                        + bias,
                );
            }
        }
        trial.compare(&y, &expected, 2.0)?;
        trial.compare(
            &residual,
            if added == Added::Accumulated {
                &sums
            } else {
                &residual.values
            },
            0.0,
        )
    }
}

pub fn norms(target: Target) -> Outcome {
    Trial::new(target)?.sample(48, |trial| {
        let rows = trial.size(1..=9);
        Normalize {
            rows,
            columns: trial.pick(&COLUMNS),
            is_rms: trial.flip(),
            has_bias: trial.flip(),
            added: trial.pick(&[Added::Nothing, Added::Residual, Added::Accumulated]),
            autotune: rows == 4,
        }
    })
}

pub fn long_and_empty_rows(target: Target) -> Outcome {
    let mut trial = Trial::new(target)?;
    for (rows, columns) in [
        (2, 4104),
        (1, 17_003),
        (2, 16_392),
        (300, 3),
        (0, 8),
        (0, 0),
    ] {
        trial.in_every_type(&Softmax { rows, columns })?;
        trial.in_every_type(&Normalize {
            rows,
            columns,
            is_rms: false,
            has_bias: true,
            added: Added::Accumulated,
            autotune: false,
        })?;
    }
    Ok(())
}
