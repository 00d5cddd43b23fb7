//! Tiny ResNets, and what they should compute.

use image::RgbImage;
use serde_json::{Map, json};

use super::model::{Model, softmax};

/// The side of the square that the network sees. Images that are this high are only cropped.
pub const SIZE: u32 = 20;
const LABELS: usize = 7;
const STEM: usize = 8;
const STAGES: [(usize, usize); 2] = [(8, 1), (12, 2)];
const MEAN: [f64; 3] = [0.4, 0.5, 0.6];
const DEVIATION: [f64; 3] = [0.3, 0.2, 0.25];

#[derive(Clone, Copy, Default)]
pub struct Design {
    pub is_basic: bool,
    pub shrinks_in_first_stage: bool,
    pub shrinks_in_bottleneck: bool,
}

struct Conv {
    name: String,
    inputs: usize,
    outputs: usize,
    size: usize,
    stride: usize,
}

/// Rows of pixels of channels.
type Features = Vec<Vec<Vec<f64>>>;

fn conv(name: String, [inputs, outputs, size, stride]: [usize; 4]) -> Conv {
    Conv {
        name,
        inputs,
        outputs,
        size,
        stride,
    }
}

fn stem() -> Conv {
    conv("resnet.embedder.embedder".into(), [3, STEM, 7, 2])
}

impl Design {
    /// Each block's convolutions, and its shortcut.
    fn blocks(self) -> Vec<(Vec<Conv>, Option<Conv>)> {
        let (mut blocks, mut from) = (Vec::new(), STEM);
        for (stage, (to, depth)) in STAGES.into_iter().enumerate() {
            for layer in 0..depth {
                let name = format!("resnet.encoder.stages.{stage}.layers.{layer}");
                let shrinks = layer == 0 && (stage > 0 || self.shrinks_in_first_stage);
                let (step, thin) = (if shrinks { 2 } else { 1 }, to / 4);
                let shapes = if self.is_basic {
                    vec![[from, to, 3, step], [to, to, 3, 1]]
                } else if self.shrinks_in_bottleneck {
                    vec![[from, thin, 1, step], [thin, thin, 3, 1], [thin, to, 1, 1]]
                } else {
                    vec![[from, thin, 1, 1], [thin, thin, 3, step], [thin, to, 1, 1]]
                };
                let named = |(index, shape)| conv(format!("{name}.layer.{index}"), shape);
                let shortcut = conv(format!("{name}.shortcut"), [from, to, 1, step]);
                let convs = shapes.into_iter().enumerate().map(named).collect();
                blocks.push((convs, shrinks.then_some(shortcut)));
                from = to;
            }
        }
        blocks
    }

    pub fn model(self) -> Model {
        let labels = (0..LABELS).map(|id| (id.to_string(), format!("label {id}").into()));
        let config = json!({
            "model_type": "resnet", "embedding_size": STEM, "id2label": Map::from_iter(labels),
            "hidden_sizes": STAGES.map(|stage| stage.0), "depths": STAGES.map(|stage| stage.1),
            "layer_type": if self.is_basic { "basic" } else { "bottleneck" },
            "downsample_in_first_stage": self.shrinks_in_first_stage,
            "downsample_in_bottleneck": self.shrinks_in_bottleneck,
        });
        let preprocessor =
            json!({"size": SIZE, "crop_pct": 1, "image_mean": MEAN, "image_std": DEVIATION});
        let mut model = Model::new([
            ("config.json", config),
            ("preprocessor_config.json", preprocessor),
        ]);
        let blocks = self.blocks().into_iter();
        let convs = blocks.flat_map(|(convs, shortcut)| convs.into_iter().chain(shortcut));
        for conv in convs.chain([stem()]) {
            let (name, shape) = (conv.name, [conv.outputs, conv.inputs, conv.size, conv.size]);
            let spread = 1.5 / (conv.inputs as f64).sqrt() / conv.size as f64;
            model.add(format!("{name}.convolution.weight"), &shape, 0.0, spread);
            for (part, centre) in NORM_PARTS.into_iter().zip([1.0, 0.0, 0.0, 1.0]) {
                model.add(
                    format!("{name}.normalization.{part}"),
                    &shape[..1],
                    centre,
                    0.3,
                );
            }
        }
        model.add_linear("classifier.1", LABELS, STAGES[1].0);
        model
    }

    /// Each label's probability, for an image of [`SIZE`] x [`SIZE`].
    pub fn scores(self, image: &RgbImage) -> Vec<f64> {
        let model = self.model();
        let level = |pixel: &image::Rgb<u8>, c: usize| {
            (f64::from(pixel[c]) / 255.0 - MEAN[c]) / DEVIATION[c]
        };
        let pixel = |pixel| (0..3).map(|c| level(pixel, c)).collect();
        let x: Features = image.rows().map(|row| row.map(pixel).collect()).collect();
        let x = rectify(convolve(&model, &stem(), &x));
        let mut x = slide(&x, 3, 2, STEM, |channel, taps| {
            taps.iter()
                .map(|(_, pixel)| pixel[channel])
                .fold(f64::MIN, f64::max)
        });
        for (convs, shortcut) in self.blocks() {
            let mut y = convolve(&model, &convs[0], &x);
            for conv in &convs[1..] {
                y = convolve(&model, conv, &rectify(y));
            }
            let added = shortcut.map_or(x.clone(), |conv| convolve(&model, &conv, &x));
            for (y, added) in y
                .iter_mut()
                .flatten()
                .flatten()
                .zip(added.concat().concat())
            {
                *y += added;
            }
            x = rectify(y);
        }
        let pixels = x.concat();
        let mean =
            |c: usize| pixels.iter().map(|pixel| pixel[c]).sum::<f64>() / pixels.len() as f64;
        softmax(&model.linear("classifier.1", &Vec::from_iter((0..STAGES[1].0).map(mean))))
    }
}

const NORM_PARTS: [&str; 4] = ["weight", "bias", "running_mean", "running_var"];

fn rectify(mut x: Features) -> Features {
    x.iter_mut()
        .flatten()
        .flatten()
        .for_each(|x| *x = x.max(0.0));
    x
}

/// Calls `value` with each output's channel, and the taps of its window that are inside `x`.
fn slide(
    x: &Features,
    size: usize,
    stride: usize,
    channels: usize,
    value: impl Fn(usize, &[(usize, &Vec<f64>)]) -> f64,
) -> Features {
    let pixel = |row: usize, column: usize| {
        let tap = |tap: usize| {
            let row = x.get((row + tap / size).checked_sub(size / 2)?)?;
            Some((tap, row.get((column + tap % size).checked_sub(size / 2)?)?))
        };
        let taps: Vec<_> = (0..size * size).filter_map(tap).collect();
        (0..channels).map(|channel| value(channel, &taps)).collect()
    };
    let centres = || (0..x.len()).step_by(stride);
    centres()
        .map(|row| centres().map(|column| pixel(row, column)).collect())
        .collect()
}

fn convolve(model: &Model, conv: &Conv, x: &Features) -> Features {
    let weights = model.get(&format!("{}.convolution.weight", conv.name));
    let [scale, bias, mean, variance] =
        NORM_PARTS.map(|part| model.get(&format!("{}.normalization.{part}", conv.name)));
    slide(x, conv.size, conv.stride, conv.outputs, |out, taps| {
        let mut sum = 0.0;
        for (tap, pixel) in taps {
            for (channel, value) in pixel.iter().enumerate() {
                sum += value * weights[(out * conv.inputs + channel) * conv.size.pow(2) + tap];
            }
        }
        (sum - mean[out]) / (variance[out] + 1e-5).sqrt() * scale[out] + bias[out]
    })
}
