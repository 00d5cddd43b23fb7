//! The network: its weights, and the work of one pass over packed tokens.

use anyhow::Result;
use gpubridge::dnn::{Activation, Attention, Linear, Norm, Residual, Sequences};
use gpubridge::{Attributes, Buffer, Op, Stream, Tensor};

use super::Bounds;
use super::config::{BertConfig, Pipeline};
use crate::infer::files::activation;
use crate::infer::precision::Number;
use crate::infer::weights::{Weights, upload};

/// What a pass reads and writes. Every graph shares one.
pub struct Io {
    /// Each row's token and its position.
    pub tokens: Buffer<u32>,
    /// A row of [`Io::width`] for each sequence.
    pub embeddings: Buffer<f32>,
    pub width: usize,
}

/// A [`Bert`] of any precision.
pub trait Network: Send {
    /// Queues a pass over the first [`Sequences::max_tokens`] rows.
    fn forward(
        &mut self,
        stream: &Stream,
        sequences: &Sequences,
        io: &mut Io,
    ) -> gpubridge::Result<()>;
}

struct LayerNorm<T> {
    scale: Buffer<T>,
    bias: Buffer<T>,
    epsilon: f32,
}

impl<T: Number> LayerNorm<T> {
    fn norm(&self) -> Norm<'_, T> {
        Norm::layer(&self.scale, self.epsilon).bias(&self.bias)
    }
}

struct Layer<T> {
    /// Queries, keys and values, in one product.
    projection: Linear<T>,
    mix: Linear<T>,
    mix_norm: LayerNorm<T>,
    up: Linear<T>,
    down: Linear<T>,
    down_norm: LayerNorm<T>,
}

pub struct Bert<T> {
    embed: Op,
    layers: Vec<Layer<T>>,
    pool: Op,
    attention: Attention,
    width: usize,
    /// Three matrices of `width` columns.
    states: [Buffer<T>; 3],
    /// Holds the projection, and later the feed-forward block's inner values.
    wide: Buffer<T>,
}

struct Loader<'a> {
    stream: &'a Stream,
    weights: &'a Weights,
    config: &'a BertConfig,
    tunes: bool,
}

impl Loader<'_> {
    /// The layers `names`, side by side.
    fn linear<T: Number>(
        &self,
        names: &[String],
        [outputs, inputs]: [usize; 2],
        activation: Activation,
    ) -> Result<Linear<T>> {
        let join = |part: &str, shape: &[usize]| {
            let get = |name| self.weights.get(&format!("{name}.{part}"), shape);
            let parts = names.iter().map(get).collect::<Result<Vec<_>>>()?;
            upload::<T>(self.stream, parts.concat())
        };
        let (matrix, bias) = (
            join("weight", &[outputs, inputs])?,
            join("bias", &[outputs])?,
        );
        let bias = Some(bias.slice(..)?);
        let linear = self
            .stream
            .prepare_linear(inputs, &matrix, bias, activation)?;
        Ok(linear.autotune(self.tunes))
    }

    fn norm<T: Number>(&self, owner: &str) -> Result<LayerNorm<T>> {
        let part = |part: &str| {
            let name = format!("{owner}.LayerNorm.{part}");
            upload(
                self.stream,
                self.weights.get(&name, &[self.config.hidden_size])?,
            )
        };
        Ok(LayerNorm {
            scale: part("weight")?,
            bias: part("bias")?,
            epsilon: self.config.layer_norm_eps,
        })
    }

    fn layer<T: Number>(&self, index: usize) -> Result<Layer<T>> {
        let (width, inner) = (self.config.hidden_size, self.config.intermediate_size);
        let name = |part: &str| format!("encoder.layer.{index}.{part}");
        let projections = ["query", "key", "value"].map(|p| name(&format!("attention.self.{p}")));
        let (plain, active) = (Activation::Identity, activation(&self.config.hidden_act)?);
        Ok(Layer {
            projection: self.linear(&projections, [width, width], plain)?,
            mix: self.linear(&[name("attention.output.dense")], [width, width], plain)?,
            mix_norm: self.norm(&name("attention.output"))?,
            up: self.linear(&[name("intermediate.dense")], [inner, width], active)?,
            down: self.linear(&[name("output.dense")], [width, inner], plain)?,
            down_norm: self.norm(&name("output"))?,
        })
    }

    fn embed<T: Number>(&self) -> Result<Op> {
        let (config, width) = (self.config, self.config.hidden_size);
        let table = |kind: &str, rows: usize| {
            let name = format!("embeddings.{kind}_embeddings.weight");
            self.weights.get(&name, &[rows, width])
        };
        let matrix = |values: Vec<f32>| -> Result<_> {
            let shape = [values.len() / width, width];
            Ok(Tensor::new(upload::<T>(self.stream, values)?, shape)?)
        };
        // Every token has the first type, so that row is added once, here.
        let types = table("token_type", config.type_vocab_size)?;
        let mut positions = table("position", config.max_position_embeddings)?;
        for (position, offset) in positions.iter_mut().zip(types[..width].iter().cycle()) {
            *position += offset;
        }
        let norm = self.norm::<T>("embeddings")?;
        let attributes = Attributes::new()
            .weight("words", matrix(table("word", config.vocab_size)?)?)
            .weight("positions", matrix(positions)?)
            .weight("scale", norm.scale)
            .weight("bias", norm.bias)
            .set("epsilon", norm.epsilon);
        Ok(self.stream.device().op_with("bert_embed", attributes)?)
    }
}

impl<T: Number> Bert<T> {
    /// Pooling leaves out the first `skipped` tokens of each sequence.
    pub fn load(
        stream: &Stream,
        pipeline: &Pipeline,
        weights: &Weights,
        skipped: usize,
        bounds: Bounds,
        tunes: bool,
    ) -> Result<Self> {
        let config = &pipeline.bert;
        let (width, heads) = (config.hidden_size, config.num_attention_heads);
        let loader = Loader {
            stream,
            weights,
            config,
            tunes,
        };
        let pooling = Attributes::new()
            .set("modes", pipeline.pooling_modes.clone())
            .set("skipped", skipped)
            .set("normalize", pipeline.normalizes);
        let state = || stream.zeros(bounds.tokens * width);
        Ok(Self {
            embed: loader.embed::<T>()?,
            layers: (0..config.num_hidden_layers)
                .map(|index| loader.layer(index))
                .collect::<Result<_>>()?,
            pool: stream.device().op_with("bert_pool", pooling)?,
            attention: Attention::new(heads, width / heads).row_strides(
                3 * width,
                3 * width,
                3 * width,
            ),
            width,
            states: [state()?, state()?, state()?],
            wide: stream.zeros(bounds.tokens * config.intermediate_size.max(3 * width))?,
        })
    }
}

impl<T: Number> Network for Bert<T> {
    fn forward(
        &mut self,
        stream: &Stream,
        sequences: &Sequences,
        io: &mut Io,
    ) -> gpubridge::Result<()> {
        let (rows, width) = (sequences.max_tokens(), self.width);
        let [x, y, update] = (self.states.each_mut()).map(|state| state.slice_mut(..rows * width));
        let (mut x, mut y, mut update) = (x?, y?, update?);

        stream.call(&self.embed, (io.tokens.slice(..2 * rows)?, &mut x))?;
        for layer in &self.layers {
            let mut all = self.wide.slice_mut(..rows * 3 * width)?;
            stream.linear(&layer.projection, &x, &mut all)?;
            let (keys, values) = (all.slice(width..)?, all.slice(2 * width..)?);
            stream.attend(self.attention, sequences, &all, &keys, &values, &mut y)?;
            stream.linear(&layer.mix, &y, &mut update)?;
            let residual = Residual::Add(x.slice(..)?);
            stream.normalize(layer.mix_norm.norm(), &update, residual, &mut y)?;

            let mut inner = self.wide.slice_mut(..rows * layer.up.outputs())?;
            stream.linear(&layer.up, &y, &mut inner)?;
            stream.linear(&layer.down, &inner, &mut update)?;
            let residual = Residual::Add(y.slice(..)?);
            stream.normalize(layer.down_norm.norm(), &update, residual, &mut x)?;
        }
        let offsets = sequences.offsets();
        let embeddings = io.embeddings.slice_mut(..(offsets.len() - 1) * io.width)?;
        let states = Tensor::new(x.slice(..)?, [rows, width])?;
        stream.call(&self.pool, (&states, offsets, embeddings))
    }
}
