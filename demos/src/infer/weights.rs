//! Reads a safetensors file.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use gpubridge::{Buffer, Stream, bf16, f16};
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};

use super::files::Files;
use super::precision::Number;

pub struct Weights {
    path: PathBuf,
    bytes: Vec<u8>,
    data_start: usize,
    metadata: Metadata,
    /// What a model with a head puts before its base's names.
    prefix: &'static str,
}

impl Weights {
    pub fn read(files: &Files, name: &str, prefix: &'static str) -> Result<Self> {
        let (path, bytes) = files.find(name)?.with_context(|| {
            format!("it has no {name}; save the weights as one safetensors file")
        })?;
        let (header, metadata) = SafeTensors::read_metadata(&bytes)
            .with_context(|| format!("{} is damaged or cut off", path.display()))?;
        Ok(Self {
            path,
            bytes,
            data_start: size_of::<u64>() + header,
            metadata,
            prefix,
        })
    }

    /// A tensor of this shape, widened to f32.
    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let file = self.path.display();
        // Checkpoints that came from TensorFlow keep its names for a norm's parameters.
        let older = name
            .replace("LayerNorm.weight", "LayerNorm.gamma")
            .replace("LayerNorm.bias", "LayerNorm.beta");
        let mut names = ["", self.prefix]
            .into_iter()
            .flat_map(|prefix| [format!("{prefix}{name}"), format!("{prefix}{older}")]);
        let info = names
            .find_map(|name| self.metadata.info(&name))
            .with_context(|| format!("{file} has no tensor `{name}`"))?;
        ensure!(
            info.shape == shape,
            "`{name}` in {file} has the shape {:?}, but config.json implies {shape:?}",
            info.shape
        );
        let bytes = &self.bytes[self.data_start..][info.data_offsets.0..info.data_offsets.1];
        Ok(match info.dtype {
            Dtype::F32 => bytemuck::pod_collect_to_vec(bytes),
            Dtype::F16 => widen::<f16>(bytes),
            Dtype::BF16 => widen::<bf16>(bytes),
            other => bail!("`{name}` in {file} is {other:?}; only F32, F16 and BF16 are supported"),
        })
    }
}

fn widen<T: Number>(bytes: &[u8]) -> Vec<f32> {
    let values: Vec<T> = bytemuck::pod_collect_to_vec(bytes);
    values.into_iter().map(Into::into).collect()
}

/// Rounds `values` to the type that the model runs in, and uploads them.
pub fn upload<T: Number>(stream: &Stream, values: Vec<f32>) -> Result<Buffer<T>> {
    let rounded: Vec<T> = values.into_iter().map(T::round).collect();
    Ok(stream.upload(&rounded)?)
}
