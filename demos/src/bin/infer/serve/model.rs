//! What the service needs of a model. Its tests put an engine that they can hold up behind this.

use anyhow::Result;
use gpubridge::Device;
use gpubridge_demos::infer::{Bounds, Embedder};

type Tokenize = dyn Fn(&str) -> Result<Vec<u32>> + Send + Sync;
type Check = dyn Fn(&[u32]) -> Result<()> + Send + Sync;

/// Gives the sequences' embeddings, end to end.
pub type Embed = dyn FnMut(&[Vec<u32>]) -> Result<Vec<f32>> + Send;

/// The part that every thread shares.
pub struct Model {
    pub name: String,
    pub device: Device,
    pub dimensions: usize,
    /// The most tokens in one sequence.
    pub max_length: usize,
    pub max_batch: Bounds,
    pub tokenize: Box<Tokenize>,
    pub check_tokens: Box<Check>,
}

pub fn split(mut embedder: Embedder, device: Device) -> (Model, Box<Embed>) {
    let (encoder, checker) = (embedder.tokenizer().clone(), embedder.tokenizer().clone());
    let model = Model {
        name: embedder.name().into(),
        device,
        dimensions: embedder.dimension(),
        max_length: encoder.max_length(),
        max_batch: embedder.bounds(),
        tokenize: Box::new(move |text| encoder.encode(text)),
        check_tokens: Box::new(move |tokens| checker.check(tokens)),
    };
    (model, Box::new(move |batch| embedder.embed(batch)))
}
