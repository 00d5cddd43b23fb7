//! Random operands, and the comparison of a result with its reference.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use anyhow::{Context, ensure};
use gpubridge::dnn::{Float, Images, Layout, Window};
use gpubridge::{Buffer, Stream, View, ViewMut, bf16, f16};
use gpubridge_tests::{Outcome, Real, Target, read};
use rand::{Rng, SeedableRng, rngs::SmallRng};

/// Elements round each operand. They hold NaN, which shows a stray read as well as a stray write.
const MARGIN: usize = 16;

pub trait Problem: Debug {
    fn check<T: Real + Float>(&self, trial: &mut Trial) -> Outcome;
}

pub struct Trial {
    pub stream: Stream,
    random: SmallRng,
    /// Whether operands start one element after an aligned address.
    pub is_unaligned: bool,
    /// The stand-in only checks the calls.
    computes: bool,
}

impl Trial {
    pub fn new(target: Target) -> gpubridge::Result<Self> {
        Ok(Self {
            stream: target.stream()?,
            random: SmallRng::seed_from_u64(5),
            is_unaligned: false,
            computes: target.standin().is_none(),
        })
    }

    pub fn size(&mut self, range: RangeInclusive<usize>) -> usize {
        self.random.random_range(range)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.size(0..=choices.len() - 1)]
    }

    pub fn flip(&mut self) -> bool {
        self.random.random()
    }

    pub fn in_every_type(&mut self, problem: &impl Problem) -> Outcome {
        (0..3).try_for_each(|index| self.in_type(index, problem))
    }

    /// Checks `count` problems, each in the next type. One in five is unaligned.
    pub fn sample<P: Problem>(&mut self, count: usize, draw: fn(&mut Self) -> P) -> Outcome {
        (0..count).try_for_each(|index| {
            self.is_unaligned = index % 5 == 4;
            let problem = draw(self);
            self.in_type(index, &problem)
        })
    }

    fn in_type(&mut self, index: usize, problem: &impl Problem) -> Outcome {
        let (name, outcome) = match index % 3 {
            0 => ("f16", problem.check::<f16>(self)),
            1 => ("bf16", problem.check::<bf16>(self)),
            _ => ("f32", problem.check::<f32>(self)),
        };
        outcome.with_context(|| format!("{problem:?} in {name}, unaligned: {}", self.is_unaligned))
    }

    /// Uniform between -1 and 1, then passed through `adjust` with its index.
    pub fn input_with<T: Real>(
        &mut self,
        len: usize,
        adjust: impl Fn(usize, f64) -> f64,
    ) -> Operand<T> {
        let draw = |index| T::narrow(adjust(index, self.random.random_range(-1.0..1.0)));
        let values: Vec<_> = (0..len).map(draw).collect();
        let start = MARGIN + usize::from(self.is_unaligned);
        let margin = |len| vec![T::narrow(f64::NAN); len];
        let all = [&margin(start)[..], &values, &margin(MARGIN)].concat();
        Operand {
            buffer: self.stream.upload(&all).unwrap(),
            values: values.into_iter().map(T::widen).collect(),
            start,
        }
    }

    pub fn input<T: Real>(&mut self, len: usize) -> Operand<T> {
        self.input_with(len, |_, value| value)
    }

    /// It holds `UNWRITTEN`.
    pub fn output<T: Real>(&mut self, len: usize) -> Operand<T> {
        self.input_with(len, |_, _| UNWRITTEN)
    }

    /// Each result may be off by a rounding of itself, and one of `scale`.
    pub fn compare<T: Real>(&self, y: &Operand<T>, expected: &[f64], scale: f64) -> Outcome {
        let all: Vec<_> = read(&self.stream, &y.buffer)?
            .into_iter()
            .map(T::widen)
            .collect();
        if !self.computes {
            return Ok(());
        }
        let (before, rest) = all.split_at(y.start);
        let (actual, after) = rest.split_at(y.values.len());
        assert_eq!(actual.len(), expected.len());
        let is_untouched = before.iter().chain(after).all(|value| value.is_nan());
        ensure!(is_untouched, "it wrote outside its output");
        for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
            let is_right = match expected.is_finite() {
                true => (actual - expected).abs() <= T::EPSILON * (expected.abs() + scale),
                false => actual == expected || actual.is_nan() && expected.is_nan(),
            };
            ensure!(is_right, "element {index} is {actual}, not {expected}");
        }
        Ok(())
    }
}

pub const UNWRITTEN: f64 = -96.0;

pub struct Operand<T> {
    buffer: Buffer<T>,
    start: usize,
    /// What it held at first.
    pub values: Vec<f64>,
}

impl<T: Real> Operand<T> {
    pub fn view(&self) -> View<'_, T> {
        self.buffer
            .slice(self.start..self.start + self.values.len())
            .unwrap()
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.buffer
            .slice_mut(self.start..self.start + self.values.len())
            .unwrap()
    }
}

/// Each pair is the height, then the width.
#[derive(Clone, Copy, Debug)]
pub struct Sliding {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

impl Sliding {
    pub const fn square(size: usize, stride: usize, padding: usize) -> Self {
        Self {
            size: [size; 2],
            stride: [stride; 2],
            padding: [padding; 2],
            dilation: [1; 2],
        }
    }

    /// With images that it fits in.
    pub fn random(trial: &mut Trial, channels: usize) -> (Self, Images) {
        let size = [0; 2].map(|_| trial.size(1..=3));
        let sliding = Self {
            size,
            stride: [0; 2].map(|_| trial.size(1..=3)),
            padding: size.map(|size| trial.size(0..=size / 2)),
            dilation: [0; 2].map(|_| trial.pick(&[1, 1, 2])),
        };
        let [height, width] = [0, 1].map(|axis| sliding.reach(axis) + trial.size(0..=6));
        let layout = trial.pick(&[Layout::Nchw, Layout::Nhwc]);
        (
            sliding,
            images([trial.size(1..=3), channels, height, width], layout),
        )
    }

    pub fn window(&self) -> Window {
        Window::new(self.size)
            .stride(self.stride)
            .padding(self.padding)
            .dilation(self.dilation)
    }

    fn reach(&self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.dilation[axis] + 1
    }

    pub fn output(&self, input: Images, channels: usize) -> Images {
        let along = |axis: usize, size| {
            (size + 2 * self.padding[axis] - self.reach(axis)) / self.stride[axis] + 1
        };
        Images {
            channels,
            height: along(0, input.height),
            width: along(1, input.width),
            ..input
        }
    }

    /// For each tap of the window at an output's place, the index of an input of `channel`, or
    /// nothing in the padding.
    pub fn taps(
        &self,
        input: Images,
        [image, _, row, column]: [usize; 4],
        channel: usize,
    ) -> impl Iterator<Item = Option<usize>> {
        let along = move |axis: usize, output: usize, tap: usize, size| {
            let padded = output * self.stride[axis] + tap * self.dilation[axis];
            padded
                .checked_sub(self.padding[axis])
                .filter(|&at| at < size)
        };
        (0..self.size[0] * self.size[1]).map(move |tap| {
            let row = along(0, row, tap / self.size[1], input.height)?;
            let column = along(1, column, tap % self.size[1], input.width)?;
            Some(index_in(input, [image, channel, row, column]))
        })
    }
}

pub const fn images([batch, channels, height, width]: [usize; 4], layout: Layout) -> Images {
    Images {
        batch,
        channels,
        height,
        width,
        layout,
    }
}

fn index_in(images: Images, [image, channel, row, column]: [usize; 4]) -> usize {
    let Images {
        channels,
        height,
        width,
        ..
    } = images;
    match images.layout {
        Layout::Nchw => ((image * channels + channel) * height + row) * width + column,
        Layout::Nhwc => ((image * height + row) * width + column) * channels + channel,
    }
}

/// Images that hold `value(index, [image, channel, row, column])`.
pub fn fill_images(images: Images, value: impl Fn(usize, [usize; 4]) -> f64) -> Vec<f64> {
    let Images {
        channels,
        height,
        width,
        ..
    } = images;
    let mut all = vec![0.0; images.elements()];
    for n in 0..all.len() {
        let plane = n / (height * width);
        let place = [
            plane / channels,
            plane % channels,
            n / width % height,
            n % width,
        ];
        let index = index_in(images, place);
        all[index] = value(index, place);
    }
    all
}
