//! transformers' ResNet, in NHWC, with each batch norm folded into the convolution before it.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use gpubridge::dnn::{Activation, Conv, Convolution, Images, Layout, Linear, Pool, Window};
use gpubridge::{Buffer, Op, Stream, Tensor};
use serde::Deserialize;

use crate::infer::files::activation;
use crate::infer::precision::Number;
use crate::infer::tunes;
use crate::infer::weights::{Weights, upload};

const BATCH_NORM_EPSILON: f32 = 1e-5;
const COLOURS: usize = 3;
/// `normalize_pixels` adds a channel of zeros.
const INPUT_CHANNELS: usize = 4;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum LayerType {
    Basic,
    Bottleneck,
}

/// config.json, with transformers' defaults.
#[derive(Deserialize)]
#[serde(default)]
pub struct ResNetConfig {
    num_channels: usize,
    embedding_size: usize,
    hidden_sizes: Vec<usize>,
    depths: Vec<usize>,
    layer_type: LayerType,
    hidden_act: String,
    downsample_in_first_stage: bool,
    downsample_in_bottleneck: bool,
    pub id2label: HashMap<usize, String>,
    pub problem_type: Option<String>,
}

impl Default for ResNetConfig {
    fn default() -> Self {
        Self {
            num_channels: COLOURS,
            embedding_size: 64,
            hidden_sizes: vec![256, 512, 1024, 2048],
            depths: vec![3, 4, 6, 3],
            layer_type: LayerType::Bottleneck,
            hidden_act: "relu".into(),
            downsample_in_first_stage: false,
            downsample_in_bottleneck: false,
            id2label: (0..2).map(|id| (id, format!("LABEL_{id}"))).collect(),
            problem_type: None,
        }
    }
}

struct Block<T> {
    /// The last of these adds the shortcut before its activation.
    convolutions: Vec<Convolution<T>>,
    shortcut: Option<Convolution<T>>,
}

pub struct ResNet<T> {
    normalize: Op,
    stem: Convolution<T>,
    blocks: Vec<Block<T>>,
    head: Linear<T>,
}

/// A square convolution: its channels in and out, its size, its stride, and its activation.
type Shape = ([usize; 2], usize, usize, Activation);

struct Loader<'a> {
    stream: &'a Stream,
    weights: &'a Weights,
    config: &'a ResNetConfig,
}

impl Loader<'_> {
    /// `stored` of the input's channels have weights in the file. The rest get zeros.
    fn convolution<T: Number>(
        &self,
        name: &str,
        ([inputs, outputs], size, stride, activation): Shape,
        stored: usize,
    ) -> Result<Convolution<T>> {
        let shape = [outputs, stored, size, size];
        ensure!(!shape.contains(&0), "`{name}` would have no channels");
        let filters = (self.weights).get(&format!("{name}.convolution.weight"), &shape)?;
        let [scales, biases, means, variances] = ["weight", "bias", "running_mean", "running_var"]
            .map(|part| (self.weights).get(&format!("{name}.normalization.{part}"), &[outputs]));
        let (scales, mut biases, means, variances) = (scales?, biases?, means?, variances?);

        let mut folded = Vec::new();
        for (channel, filter) in filters.chunks(stored * size * size).enumerate() {
            let factor = scales[channel] / (variances[channel] + BATCH_NORM_EPSILON).sqrt();
            biases[channel] -= means[channel] * factor;
            folded.extend(filter.iter().map(|weight| weight * factor));
            folded.resize((channel + 1) * inputs * size * size, 0.0);
        }
        let window = Window::new([size; 2])
            .stride([stride; 2])
            .padding([size / 2; 2]);
        let conv = Conv::new(inputs, outputs, window, Layout::Nhwc)
            .activation(activation)
            .autotune(tunes(self.stream.device()));
        let (folded, biases) = (upload(self.stream, folded)?, upload(self.stream, biases)?);
        Ok((self.stream).prepare_convolution(conv, &folded, Some(biases.slice(..)?))?)
    }

    fn block<T: Number>(
        &self,
        name: &str,
        [inputs, outputs]: [usize; 2],
        stride: usize,
    ) -> Result<Block<T>> {
        // Inside a block, transformers uses ReLU whatever `hidden_act` is.
        let (inner, last) = (Activation::Relu, activation(&self.config.hidden_act)?);
        let narrow = outputs / 4;
        let (early, late) = match self.config.downsample_in_bottleneck {
            true => (stride, 1),
            false => (1, stride),
        };
        let shapes: &[Shape] = match self.config.layer_type {
            LayerType::Basic => &[
                ([inputs, outputs], 3, stride, inner),
                ([outputs, outputs], 3, 1, last),
            ],
            LayerType::Bottleneck => &[
                ([inputs, narrow], 1, early, inner),
                ([narrow, narrow], 3, late, inner),
                ([narrow, outputs], 1, 1, last),
            ],
        };
        let load = |part: &str, shape @ ([stored, _], ..): Shape| {
            self.convolution(&format!("{name}.{part}"), shape, stored)
        };
        let projection = ([inputs, outputs], 1, stride, Activation::Identity);
        Ok(Block {
            convolutions: (shapes.iter().enumerate())
                .map(|(index, &shape)| load(&format!("layer.{index}"), shape))
                .collect::<Result<_>>()?,
            shortcut: (inputs != outputs || stride != 1)
                .then(|| load("shortcut", projection))
                .transpose()?,
        })
    }
}

impl<T: Number> ResNet<T> {
    pub fn load(
        stream: &Stream,
        config: &ResNetConfig,
        weights: &Weights,
        normalize: Op,
    ) -> Result<Self> {
        ensure!(
            config.num_channels == COLOURS,
            "`num_channels` is {}; only {COLOURS} is supported",
            config.num_channels
        );
        ensure!(
            config.hidden_sizes.len() == config.depths.len() && !config.depths.contains(&0),
            "`depths` must have a positive number for each of `hidden_sizes`"
        );
        let loader = Loader {
            stream,
            weights,
            config,
        };
        let mut channels = config.embedding_size;
        let shape = (
            [INPUT_CHANNELS, channels],
            7,
            2,
            activation(&config.hidden_act)?,
        );
        let stem = loader.convolution("embedder.embedder", shape, COLOURS)?;

        let mut blocks = Vec::new();
        for (stage, &outputs) in config.hidden_sizes.iter().enumerate() {
            for layer in 0..config.depths[stage] {
                let shrinks = layer == 0 && (stage > 0 || config.downsample_in_first_stage);
                let name = format!("encoder.stages.{stage}.layers.{layer}");
                blocks.push(loader.block(&name, [channels, outputs], 1 + usize::from(shrinks))?);
                channels = outputs;
            }
        }

        let labels = config.id2label.len();
        let matrix = upload(
            stream,
            weights.get("classifier.1.weight", &[labels, channels])?,
        )?;
        let bias = upload(stream, weights.get("classifier.1.bias", &[labels])?)?;
        let head = stream.prepare_linear(
            channels,
            &matrix,
            Some(bias.slice(..)?),
            Activation::Identity,
        )?;
        Ok(Self {
            normalize,
            stem,
            blocks,
            head: head.autotune(tunes(stream.device())),
        })
    }

    /// Queues the logits of one image of `size` x `size` RGB pixels.
    pub fn forward(
        &self,
        stream: &Stream,
        pixels: &Buffer<u8>,
        size: usize,
    ) -> gpubridge::Result<Buffer<T>> {
        let shape = Images {
            batch: 1,
            channels: INPUT_CHANNELS,
            height: size,
            width: size,
            layout: Layout::Nhwc,
        };
        let pixels = Tensor::new(pixels, [size, size, COLOURS])?;
        let x = Features::made(stream, shape, |y| stream.call(&self.normalize, (pixels, y)))?;
        let halving = Window::new([3, 3]).stride([2, 2]).padding([1, 1]);
        let mut x = x
            .convolve(stream, &self.stem, None)?
            .pool(stream, Pool::Max, halving)?;

        for block in &self.blocks {
            let [first, middle @ .., last] = &block.convolutions[..] else {
                unreachable!("a block has two convolutions or three");
            };
            let mut y = x.convolve(stream, first, None)?;
            for convolution in middle {
                y = y.convolve(stream, convolution, None)?;
            }
            if let Some(shortcut) = &block.shortcut {
                x = x.convolve(stream, shortcut, None)?;
            }
            x = y.convolve(stream, last, Some(&x))?;
        }

        let whole = Window::new([x.shape.height, x.shape.width]);
        let x = x.pool(stream, Pool::Average, whole)?;
        let shape = Images {
            channels: self.head.outputs(),
            ..x.shape
        };
        Ok(Features::made(stream, shape, |y| stream.linear(&self.head, &x.values, y))?.values)
    }
}

/// A layer's output. In a graph, those that are dropped share their memory.
struct Features<T> {
    values: Buffer<T>,
    shape: Images,
}

impl<T: Number> Features<T> {
    fn made(
        stream: &Stream,
        shape: Images,
        layer: impl FnOnce(&mut Buffer<T>) -> gpubridge::Result<()>,
    ) -> gpubridge::Result<Self> {
        // SAFETY: each `layer` in this file writes all of it and reads none; if it fails, it is dropped.
        let mut values = unsafe { stream.uninit(shape.elements()) }?;
        layer(&mut values)?;
        Ok(Self { values, shape })
    }

    fn convolve(
        &self,
        stream: &Stream,
        convolution: &Convolution<T>,
        residual: Option<&Self>,
    ) -> gpubridge::Result<Self> {
        let residual = residual.map(|added| added.values.slice(..)).transpose()?;
        Self::made(stream, convolution.output(self.shape)?, |y| {
            stream.convolve(convolution, self.shape, &self.values, residual, y)
        })
    }

    fn pool(&self, stream: &Stream, pool: Pool, window: Window) -> gpubridge::Result<Self> {
        Self::made(stream, window.output(self.shape)?, |y| {
            stream.pool(pool, window, self.shape, &self.values, y)
        })
    }
}
