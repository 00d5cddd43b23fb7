use gpubridge::dnn::{Activation, Conv, Float, Images, Layout};
use gpubridge_tests::{Case, Outcome, Real, Target, activate, case, read};

use super::trial::{Problem, Sliding, Trial, fill_images, images};

pub fn cases() -> Vec<Case> {
    vec![
        case!(random_shapes),
        case!(several_tiles_and_deep_sums),
        case!(tuned_replayed_and_empty),
        case!(linear_layers),
        case!(f32_keeps_all_of_its_bits),
    ]
}

const ACTIVATIONS: [Activation; 4] = [
    Activation::Identity,
    Activation::Relu,
    Activation::Gelu,
    Activation::GeluTanh,
];

#[derive(Clone, Copy, Debug)]
struct Convolve {
    input: Images,
    sliding: Sliding,
    outputs: usize,
    groups: usize,
    has_bias: bool,
    has_residual: bool,
    activation: Activation,
    autotune: bool,
    in_graph: bool,
}

const BLOCK: Convolve = Convolve {
    input: images([1, 8, 4, 5], Layout::Nhwc),
    sliding: Sliding::square(3, 1, 1),
    outputs: 8,
    groups: 1,
    has_bias: true,
    has_residual: true,
    activation: Activation::Relu,
    autotune: false,
    in_graph: false,
};

impl Problem for Convolve {
    fn check<T: Real + Float>(&self, trial: &mut Trial) -> Outcome {
        let &Self {
            input,
            sliding,
            outputs,
            groups,
            activation,
            ..
        } = self;
        let (inputs, taps) = (input.channels / groups, sliding.size[0] * sliding.size[1]);
        let output = sliding.output(input, outputs);
        let [x, weights, bias, residual] = [
            input.elements(),
            outputs * inputs * taps,
            outputs,
            output.elements(),
        ]
        .map(|len| trial.input::<T>(len));
        let mut y = trial.output(output.elements());

        let stream = &trial.stream;
        let conv = Conv::new(input.channels, outputs, sliding.window(), input.layout)
            .groups(groups)
            .activation(activation)
            .autotune(self.autotune);
        let layer = stream.prepare_convolution(
            conv,
            &weights.view(),
            self.has_bias.then(|| bias.view()),
        )?;
        assert_eq!(layer.output(input)?, output);
        let added = self.has_residual.then(|| residual.view());
        let mut run = |stream: &_| {
            gpubridge::Stream::convolve(stream, &layer, input, &x.view(), added, &mut y.view_mut())
        };
        if self.in_graph {
            let (graph, ()) = stream.device().capture(run)?;
            drop(layer);
            stream.replay(&graph)?;
        } else {
            run(stream)?;
        }

        let expected = fill_images(output, |index, place| {
            let channel = place[1];
            let mut sum = if self.has_bias {
                bias.values[channel]
            } else {
                0.0
            };
            sum += if self.has_residual {
                residual.values[index]
            } else {
                0.0
            };
            for within in 0..inputs {
                let from = channel / (outputs / groups) * inputs + within;
                let weights = &weights.values[(channel * inputs + within) * taps..];
                for (at, weight) in sliding.taps(input, place, from).zip(weights) {
                    sum += at.map_or(0.0, |at| x.values[at] * weight);
                }
            }
            activate(activation, sum)
        });
        trial.compare(&y, &expected, 1.0 + ((inputs * taps) as f64).sqrt() / 2.0)
    }
}

pub fn random_shapes(target: Target) -> Outcome {
    Trial::new(target)?.sample(45, |trial| {
        let groups = trial.pick(&[1, 1, 2, 3]);
        let channels = groups * trial.pick(&[1, 3, 4, 8]);
        let (mut sliding, input) = Sliding::random(trial, channels);
        sliding.padding[0] += trial.pick(&[0, 0, 2]);
        Convolve {
            input,
            sliding,
            outputs: groups * trial.pick(&[1, 2, 5, 8]),
            groups,
            has_bias: trial.flip(),
            has_residual: trial.flip(),
            activation: trial.pick(&ACTIVATIONS),
            ..BLOCK
        }
    })
}

pub fn several_tiles_and_deep_sums(target: Target) -> Outcome {
    let mut trial = Trial::new(target)?;
    for layout in [Layout::Nhwc, Layout::Nchw] {
        let stem = Convolve {
            input: images([1, 3, 9, 9], layout),
            sliding: Sliding::square(7, 2, 3),
            ..BLOCK
        };
        let wide = Convolve {
            input: images([2, 8, 6, 6], layout),
            sliding: Sliding::square(1, 1, 0),
            outputs: 72,
            ..BLOCK
        };
        let deep = Convolve {
            input: images([1, 88, 2, 3], layout),
            ..BLOCK
        };
        [stem, wide, deep]
            .iter()
            .try_for_each(|problem| trial.in_every_type(problem))?;
    }
    Ok(())
}

pub fn tuned_replayed_and_empty(target: Target) -> Outcome {
    let mut trial = Trial::new(target)?;
    trial.in_every_type(&Convolve {
        in_graph: true,
        ..BLOCK
    })?;
    trial.in_every_type(&Convolve {
        autotune: true,
        ..BLOCK
    })?;
    trial.in_every_type(&Convolve {
        autotune: true,
        in_graph: true,
        ..BLOCK
    })?;
    trial.in_every_type(&Convolve {
        input: Images {
            batch: 0,
            ..BLOCK.input
        },
        ..BLOCK
    })
}

#[derive(Debug)]
struct Connect {
    /// Rows, inputs and outputs.
    sizes: [usize; 3],
    has_bias: bool,
    activation: Activation,
    autotune: bool,
}

impl Problem for Connect {
    fn check<T: Real + Float>(&self, trial: &mut Trial) -> Outcome {
        let [rows, inputs, outputs] = self.sizes;
        let [x, weights, bias] =
            [rows * inputs, outputs * inputs, outputs].map(|len| trial.input::<T>(len));
        let mut y = trial.output(rows * outputs);
        let added = self.has_bias.then(|| bias.view());
        let layer = trial
            .stream
            .prepare_linear(inputs, &weights.view(), added, self.activation)?
            .autotune(self.autotune);
        assert_eq!((layer.inputs(), layer.outputs()), (inputs, outputs));
        trial.stream.linear(&layer, &x.view(), &mut y.view_mut())?;

        let expected = (0..rows * outputs).map(|index| {
            let (row, output) = (index / outputs, index % outputs);
            let terms = (0..inputs)
                .map(|k| x.values[row * inputs + k] * weights.values[output * inputs + k]);
            let bias = if self.has_bias {
                bias.values[output]
            } else {
                0.0
            };
            activate(self.activation, terms.sum::<f64>() + bias)
        });
        trial.compare(
            &y,
            &expected.collect::<Vec<_>>(),
            1.0 + (inputs as f64).sqrt(),
        )
    }
}

pub fn linear_layers(target: Target) -> Outcome {
    Trial::new(target)?.sample(18, |trial| {
        let rows = trial.pick(&[0, 1, 7, 16, 35]);
        Connect {
            sizes: [rows, trial.size(1..=40), trial.size(1..=70)],
            has_bias: trial.flip(),
            activation: trial.pick(&ACTIVATIONS),
            autotune: rows == 16,
        }
    })
}

/// TF32 would drop the last bit, and so would a Winograd transform.
fn f32_keeps_all_of_its_bits(target: Target) -> Outcome {
    const CHANNELS: usize = 32;
    let (stream, value) = (target.stream()?, 1.0 + f32::EPSILON);
    let is_diagonal = |n| n % 9 == 4 && n / 9 / CHANNELS == n / 9 % CHANNELS;
    let identity: Vec<f32> = (0..CHANNELS * CHANNELS * 9)
        .map(|n| is_diagonal(n).into())
        .collect();
    for (layout, autotune) in [
        (Layout::Nhwc, false),
        (Layout::Nhwc, true),
        (Layout::Nchw, true),
    ] {
        let input = images([1, CHANNELS, 4, 4], layout);
        let conv = Conv::new(CHANNELS, CHANNELS, BLOCK.sliding.window(), layout).autotune(autotune);
        let layer = stream.prepare_convolution(conv, &stream.upload(&identity)?, None)?;
        let (x, mut y) = (
            stream.full(input.elements(), value)?,
            stream.zeros(input.elements())?,
        );
        stream.convolve(&layer, input, &x, None, &mut y)?;
        assert_eq!(read(&stream, &y)?, vec![value; y.len()], "{conv:?}");
    }
    Ok(())
}
