//! The engines of `gpubridge-infer`: BERT embeddings and ResNet labels, from Hugging Face's files.

mod files;
mod hub;
mod image;
mod precision;
mod text;
mod weights;

pub use image::{Classifier, Prediction, read_image};
pub use precision::Precision;
pub use text::{Bounds, Embedder, Tokenizer};

/// Whether layers time their algorithms on `device`. The host has nothing to choose among.
fn tunes(device: &gpubridge::Device) -> bool {
    !device.description().uses_host_memory
}
