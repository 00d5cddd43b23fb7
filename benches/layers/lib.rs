//! Runs a layer that layer_peer.py has described, on operands that it has left in a folder.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result};
use gpubridge::dnn::{
    Activation, Attention, Conv, Float, Images, Layout, Norm, Pool, Residual, Window,
};
use gpubridge::{AsView, Buffer, Stream};
use serde::Deserialize;

/// A layer, and where its operands are.
#[derive(Deserialize)]
pub struct Request {
    /// `f16`, `bf16` or `f32`.
    pub dtype: String,
    /// It holds a file of raw elements for each operand.
    pub folder: PathBuf,
    autotune: bool,
    layer: Layer,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Layer {
    Convolution {
        window: Sliding,
        outputs: usize,
        groups: usize,
        activation: String,
    },
    Pool {
        window: Sliding,
        is_max: bool,
    },
    Softmax {
        columns: usize,
    },
    Norm {
        is_rms: bool,
        epsilon: f32,
    },
    Attention {
        lengths: Vec<usize>,
        heads: usize,
        key_heads: usize,
        head_size: usize,
        is_causal: bool,
    },
}

#[derive(Deserialize)]
struct Sliding {
    /// In NCHW's order.
    images: [usize; 4],
    channels_last: bool,
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Sliding {
    fn resolve(&self) -> (Window, Images) {
        let window = Window::new(self.size)
            .stride(self.stride)
            .padding(self.padding)
            .dilation(self.dilation);
        let [batch, channels, height, width] = self.images;
        let layout = if self.channels_last {
            Layout::Nhwc
        } else {
            Layout::Nchw
        };
        (
            window,
            Images {
                batch,
                channels,
                height,
                width,
                layout,
            },
        )
    }
}

/// Queues a layer, given its output.
pub type Step<T> = Box<dyn Fn(&Stream, &mut Buffer<T>) -> gpubridge::Result<()>>;

impl Request {
    /// Uploads the operands. Returns the layer, and an output for it.
    pub fn prepare<T: Float>(&self, stream: &Stream) -> Result<(Step<T>, Buffer<T>)> {
        let mut operands = BTreeMap::new();
        for name in ["x", "weights", "bias", "residual", "keys", "values"] {
            match fs::read(self.folder.join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                bytes => operands.insert(
                    name,
                    stream.upload::<T>(&bytemuck::pod_collect_to_vec(&bytes?))?,
                ),
            };
        }
        let [bias, residual] = ["bias", "residual"].map(|name| operands.remove(name));
        let mut take = |name| {
            operands
                .remove(name)
                .with_context(|| format!("there is no file `{name}`"))
        };
        let (x, autotune) = (take("x")?, self.autotune);
        let mut len = x.len();

        let step: Step<T> = match self.layer {
            Layer::Convolution {
                ref window,
                outputs,
                groups,
                ref activation,
            } => {
                let (window, input) = window.resolve();
                let activation = match activation.as_str() {
                    "identity" => Activation::Identity,
                    "relu" => Activation::Relu,
                    "gelu" => Activation::Gelu,
                    "gelu_tanh" => Activation::GeluTanh,
                    other => anyhow::bail!("there is no activation `{other}`"),
                };
                let conv = Conv::new(input.channels, outputs, window, input.layout)
                    .groups(groups)
                    .activation(activation)
                    .autotune(autotune);
                let layer = stream.prepare_convolution(
                    conv,
                    &take("weights")?,
                    bias.as_ref().map(AsView::as_view),
                )?;
                len = layer.output(input)?.elements();
                Box::new(move |stream, y| {
                    stream.convolve(&layer, input, &x, residual.as_ref().map(AsView::as_view), y)
                })
            }
            Layer::Pool { ref window, is_max } => {
                let (window, input) = window.resolve();
                let pool = if is_max { Pool::Max } else { Pool::Average };
                len = window.output(input)?.elements();
                Box::new(move |stream, y| {
                    stream.pool(pool.autotune(autotune), window, input, &x, y)
                })
            }
            Layer::Softmax { columns } => Box::new(move |stream, y| stream.softmax(columns, &x, y)),
            Layer::Norm { is_rms, epsilon } => {
                let scale = take("weights")?;
                Box::new(move |stream, y| {
                    let norm = if is_rms { Norm::rms } else { Norm::layer }(&scale, epsilon);
                    let norm = bias.as_ref().map_or(norm, |bias| norm.bias(bias));
                    let residual = residual
                        .as_ref()
                        .map_or(Residual::None, |added| Residual::Add(added.as_view()));
                    stream.normalize(norm.autotune(autotune), &x, residual, y)
                })
            }
            Layer::Attention {
                ref lengths,
                heads,
                key_heads,
                head_size,
                is_causal,
            } => {
                let (keys, values) = (take("keys")?, take("values")?);
                let longest = lengths.iter().copied().max().unwrap_or(0);
                let mut sequences =
                    stream.sequences(lengths.len(), longest, lengths.iter().sum())?;
                stream.set_lengths(&mut sequences, lengths)?;
                let attention = Attention::new(heads, head_size)
                    .key_heads(key_heads)
                    .causal(is_causal)
                    .autotune(autotune);
                Box::new(move |stream, y| {
                    stream.attend(attention, &sequences, &x, &keys, &values, y)
                })
            }
        };
        Ok((step, stream.zeros(len)?))
    }
}
