//! A model's files, with seeded weights.

use std::collections::BTreeMap;
use std::fs;

use gpubridge::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::Value;

use super::INFER;
use crate::support::Demo;

#[derive(Clone)]
pub struct Model {
    pub files: BTreeMap<&'static str, Value>,
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f64>)>,
    pub dtype: Dtype,
    pub prefix: &'static str,
    random: fastrand::Rng,
}

impl Model {
    pub fn new(files: impl Into<BTreeMap<&'static str, Value>>) -> Self {
        Self {
            files: files.into(),
            tensors: BTreeMap::new(),
            dtype: Dtype::F32,
            prefix: "",
            random: fastrand::Rng::with_seed(1),
        }
    }

    /// Adds values within `spread` of `centre`, which every type of file holds exactly.
    pub fn add(&mut self, name: String, shape: &[usize], centre: f64, spread: f64) {
        let value = |_| centre + spread * (2.0 * self.random.f64() - 1.0);
        let values = (0..shape.iter().product()).map(value);
        let values = values
            .map(|value| (value * 128.0).round() / 128.0)
            .collect();
        self.tensors.insert(name, (shape.into(), values));
    }

    pub fn get(&self, name: &str) -> &[f64] {
        &self.tensors[name].1
    }

    /// Sets one key of a file, which need not exist yet.
    pub fn set(mut self, file: &'static str, key: &str, value: impl Into<Value>) -> Self {
        self.files.entry(file).or_default()[key] = value.into();
        self
    }

    pub fn contents(&self) -> Vec<(&'static str, Vec<u8>)> {
        let encode = |&value: &f64| match self.dtype {
            Dtype::F16 => f16::from_f64(value).to_le_bytes().to_vec(),
            Dtype::BF16 => bf16::from_f64(value).to_le_bytes().to_vec(),
            _ => (value as f32).to_le_bytes().to_vec(),
        };
        let data: Vec<Vec<u8>> = (self.tensors.values())
            .map(|(_, values)| values.iter().flat_map(encode).collect())
            .collect();
        let views = self
            .tensors
            .iter()
            .zip(&data)
            .map(|((name, (shape, _)), data)| {
                let view = TensorView::new(self.dtype, shape.clone(), data).unwrap();
                (format!("{}{name}", self.prefix), view)
            });
        let weights = safetensors::serialize(views, None).unwrap();
        let files = (self.files.iter()).map(|(&name, json)| (name, json.to_string().into()));
        files.chain([("model.safetensors", weights)]).collect()
    }

    /// A subcommand and its arguments, with this as its `--model`.
    pub fn demo(&self, arguments: &str) -> Demo {
        let demo = Demo::new(INFER, &format!("{arguments} --model model"));
        for (name, contents) in self.contents() {
            let path = demo.path("model").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        demo
    }

    /// Applies the fully connected layer `name` to one row.
    pub fn linear(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let rows = self.get(&format!("{name}.weight")).chunks(x.len());
        let biases = self.get(&format!("{name}.bias"));
        rows.zip(biases)
            .map(|(row, bias)| dot(row, x) + bias)
            .collect()
    }

    pub fn add_linear(&mut self, name: &str, outputs: usize, inputs: usize) {
        self.add(format!("{name}.weight"), &[outputs, inputs], 0.0, 0.4);
        self.add(format!("{name}.bias"), &[outputs], 0.0, 0.2);
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn softmax(logits: &[f64]) -> Vec<f64> {
    let total: f64 = logits.iter().map(|logit| logit.exp()).sum();
    logits.iter().map(|logit| logit.exp() / total).collect()
}
