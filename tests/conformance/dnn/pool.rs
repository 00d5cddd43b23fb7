use gpubridge::dnn::{Float, Images, Layout, Pool};
use gpubridge_tests::{Case, Outcome, Real, Target, case};

use super::trial::{Problem, Sliding, Trial, fill_images, images};

pub fn cases() -> Vec<Case> {
    vec![case!(random_shapes), case!(large_windows_and_empty_batches)]
}

#[derive(Debug)]
struct Pooling {
    pool: Pool,
    sliding: Sliding,
    input: Images,
    has_non_finite: bool,
    autotune: bool,
}

impl Problem for Pooling {
    fn check<T: Real + Float>(&self, trial: &mut Trial) -> Outcome {
        let &Self {
            pool,
            sliding,
            input,
            ..
        } = self;
        let output = sliding.output(input, input.channels);
        let x = trial.input_with::<T>(input.elements(), |index, value| match index % 53 {
            3 if self.has_non_finite => f64::NAN,
            20 if self.has_non_finite => f64::NEG_INFINITY,
            _ => value,
        });
        let mut y = trial.output(output.elements());
        assert_eq!(sliding.window().output(input)?, output);
        trial.stream.pool(
            pool.autotune(self.autotune),
            sliding.window(),
            input,
            &x.view(),
            &mut y.view_mut(),
        )?;

        let expected = fill_images(output, |_, place| {
            let inside = sliding
                .taps(input, place, place[1])
                .flatten()
                .map(|at| x.values[at]);
            match pool {
                Pool::Max => {
                    inside.fold(
                        f64::NEG_INFINITY,
                        |a, b| if a > b || a.is_nan() { a } else { b },
                    )
                }
                _ => inside.sum::<f64>() / (sliding.size[0] * sliding.size[1]) as f64,
            }
        });
        trial.compare(&y, &expected, 0.1)
    }
}

pub fn random_shapes(target: Target) -> Outcome {
    Trial::new(target)?.sample(60, |trial| {
        let channels = trial.pick(&[1, 3, 8, 16, 20]);
        let (sliding, input) = Sliding::random(trial, channels);
        Pooling {
            pool: trial.pick(&[Pool::Max, Pool::Average]),
            sliding,
            input,
            has_non_finite: trial.flip(),
            autotune: channels == 16,
        }
    })
}

pub fn large_windows_and_empty_batches(target: Target) -> Outcome {
    let mut trial = Trial::new(target)?;
    for shape in [[2, 40, 7, 7], [1, 8, 19, 19], [0, 8, 3, 3], [2, 0, 3, 3]] {
        for pool in [Pool::Max, Pool::Average] {
            for layout in [Layout::Nhwc, Layout::Nchw] {
                trial.in_every_type(&Pooling {
                    pool,
                    sliding: Sliding::square(shape[2], 1, 0),
                    input: images(shape, layout),
                    has_non_finite: false,
                    autotune: false,
                })?;
            }
        }
    }
    Ok(())
}
