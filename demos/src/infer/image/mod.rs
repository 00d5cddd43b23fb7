//! Labels for images, from a ResNet.

mod decode;
mod preprocess;
mod resample;
mod resnet;

use anyhow::{Context, Result, bail};
use gpubridge::{Buffer, Device, Graph, Stream, bf16, f16};
use image::RgbImage;
use serde::Serialize;

pub use decode::read_image;

use super::files::Files;
use super::precision::{Number, ensure_finite};
use super::weights::Weights;
use super::{Precision, tunes};
use preprocess::Preprocessor;
use resnet::{ResNet, ResNetConfig};

/// Downloads the logits, whatever their type.
type Fetch = Box<dyn Fn(&Stream) -> Result<Vec<f32>> + Send>;

/// A transformers `ResNetForImageClassification` on a device. Its methods block.
pub struct Classifier {
    preprocessor: Preprocessor,
    labels: Vec<String>,
    /// Whether each label is scored alone, rather than against the others.
    is_multi_label: bool,
    stream: Stream,
    pixels: Buffer<u8>,
    graph: Graph,
    fetch: Fetch,
}

/// How well a label fits an image.
#[derive(Debug, Serialize)]
pub struct Prediction<'a> {
    /// Its name in the model's `id2label`.
    pub label: &'a str,
    /// Its probability.
    pub score: f32,
}

impl Classifier {
    /// Loads `model`, a folder or a name on the Hugging Face hub, and captures its graph.
    pub fn load(model: &str, device: &Device, precision: Precision) -> Result<Self> {
        match precision {
            Precision::F32 => Self::load_as::<f32>(model, device),
            Precision::F16 => Self::load_as::<f16>(model, device),
            Precision::Bf16 => Self::load_as::<bf16>(model, device),
        }
        .with_context(|| format!("loading {model}"))
    }

    fn load_as<T: Number>(model: &str, device: &Device) -> Result<Self> {
        let files = Files::open(model)?;
        let config: ResNetConfig = files.config("config.json", "resnet")?;
        let label = |id| {
            let label = config.id2label.get(&id).cloned();
            label.with_context(|| format!("`id2label` has no label {id}"))
        };
        let labels: Vec<_> = (0..config.id2label.len())
            .map(label)
            .collect::<Result<_>>()?;
        let is_multi_label = match config.problem_type.as_deref() {
            None | Some("single_label_classification") => labels.len() == 1,
            Some("multi_label_classification") => true,
            Some(other) => bail!("`problem_type` is `{other}`; only classification is supported"),
        };
        let preprocessor = Preprocessor::read(&files)?;
        let weights = Weights::read(&files, "model.safetensors", "resnet.")?;

        let (stream, size) = (device.immediate_stream()?, preprocessor.size);
        let normalize = device.op_with("normalize_pixels", preprocessor.levels())?;
        let network = ResNet::<T>::load(&stream, &config, &weights, normalize)?;
        let pixels = stream.zeros(3 * size * size)?;
        if tunes(device) {
            // A capture cannot time anything.
            network.forward(&stream, &pixels, size)?;
        }
        let (graph, logits) = device.capture(|stream| network.forward(stream, &pixels, size))?;
        let fetch = move |stream: &Stream| {
            let logits = stream.download(&logits)?.wait()?;
            Ok(logits.into_iter().map(Into::into).collect())
        };
        Ok(Self {
            preprocessor,
            labels,
            is_multi_label,
            stream,
            pixels,
            graph,
            fetch: Box::new(fetch),
        })
    }

    /// The square of RGB pixels that the network sees of `image`.
    pub fn preprocess(&self, image: &RgbImage) -> Result<Vec<u8>> {
        self.preprocessor.square(image)
    }

    /// A logit for each label, given what [`preprocess`](Self::preprocess) made.
    pub fn logits(&mut self, pixels: &[u8]) -> Result<Vec<f32>> {
        self.stream.upload_into(pixels, &mut self.pixels)?;
        self.stream.replay(&self.graph)?;
        let logits = (self.fetch)(&self.stream)?;
        ensure_finite(&logits)?;
        Ok(logits)
    }

    /// The `count` likeliest labels for `image`, the best first.
    pub fn classify(&mut self, image: &RgbImage, count: usize) -> Result<Vec<Prediction<'_>>> {
        let logits = self.logits(&self.preprocess(image)?)?;
        let greatest = logits.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = logits.iter().map(|logit| (logit - greatest).exp()).sum();
        let mut ranked: Vec<_> = logits.into_iter().zip(&self.labels).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let best = ranked.into_iter().take(count).map(|(logit, label)| {
            let score = match self.is_multi_label {
                true => 1.0 / (1.0 + (-logit).exp()),
                false => (logit - greatest).exp() / total,
            };
            Prediction { label, score }
        });
        Ok(best.collect())
    }
}
