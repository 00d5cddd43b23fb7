//! Sentence embeddings from a BERT, with no padding.

mod bert;
mod buckets;
mod config;
mod tokenizer;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result};
use gpubridge::dnn::Sequences;
use gpubridge::{Device, Graph, Stream, bf16, f16};

pub use buckets::Bounds;
pub use tokenizer::Tokenizer;

use super::files::Files;
use super::precision::{Number, ensure_finite};
use super::weights::Weights;
use super::{Precision, tunes};
use bert::{Bert, Io, Network};
use buckets::Buckets;
use config::{Pipeline, within};

/// A sentence-transformers model on a device.
///
/// Its methods block, and on the host they compute on the calling thread, so give it one of its own.
pub struct Embedder {
    name: String,
    dimension: usize,
    tokenizer: Tokenizer,
    stream: Stream,
    network: Box<dyn Network>,
    io: Io,
    buckets: Buckets,
    graphs: HashMap<Bounds, Captured>,
}

struct Captured {
    graph: Graph,
    sequences: Sequences,
}

impl Embedder {
    /// Loads `model`: a folder, or a name on the Hugging Face hub.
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
        let pipeline = Pipeline::read(&files)?;
        let tokenizer = Tokenizer::load(&files, &pipeline)?;
        let file = within(&pipeline.folder, "model.safetensors");
        let weights = Weights::read(&files, &file, "bert.")?;

        let stream = device.immediate_stream()?;
        let buckets = Buckets::new(device, tokenizer.max_length());
        let bounds = buckets.largest();
        let skipped = match pipeline.pools_prompt {
            true => 0,
            false => tokenizer.prompt_length()?,
        };
        let network =
            Bert::<T>::load(&stream, &pipeline, &weights, skipped, bounds, tunes(device))?;
        let width = pipeline.pooling_modes.len() * pipeline.bert.hidden_size;
        Ok(Self {
            name: model.into(),
            dimension: pipeline.dimension,
            tokenizer,
            network: Box::new(network),
            io: Io {
                tokens: stream.zeros(2 * bounds.tokens)?,
                embeddings: stream.zeros(bounds.sequences * width)?,
                width,
            },
            stream,
            buckets,
            graphs: HashMap::new(),
        })
    }

    /// The name that it was loaded by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The length of an embedding.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// Its tokenizer, to clone for other threads.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The most that one pass takes. Any one sequence fits. A larger batch gains no speed.
    pub fn bounds(&self) -> Bounds {
        self.buckets.largest()
    }

    /// Tunes and captures the graph of every size now, where otherwise each is on first use.
    /// After this, [`embed`](Self::embed) allocates no device memory.
    pub fn warm_up(&mut self) -> Result<()> {
        for bucket in self.buckets.reachable(self.tokenizer.max_length()) {
            self.capture(bucket)?;
        }
        self.embed(&[self.tokenizer.encode("")?]).map(drop)
    }

    /// The embeddings of any number of sequences, one after another. What else is in the batch
    /// changes each only by rounding. It fails before it computes if [`Tokenizer::check`] does.
    pub fn embed(&mut self, batch: &[impl AsRef<[u32]>]) -> Result<Vec<f32>> {
        let batch: Vec<&[u32]> = batch.iter().map(AsRef::as_ref).collect();
        for tokens in &batch {
            self.tokenizer.check(tokens)?;
        }
        let mut embeddings = Vec::with_capacity(batch.len() * self.dimension);
        let (bounds, mut rest) = (self.bounds(), &batch[..]);
        while !rest.is_empty() {
            let mut tokens = 0;
            let fitting = rest.iter().take(bounds.sequences).take_while(|sequence| {
                tokens += sequence.len();
                tokens <= bounds.tokens
            });
            let pass;
            (pass, rest) = rest.split_at(fitting.count());
            for row in self.run(pass)?.chunks(self.io.width) {
                embeddings.extend(&row[..self.dimension]);
            }
        }
        ensure_finite(&embeddings)?;
        Ok(embeddings)
    }

    fn run(&mut self, pass: &[&[u32]]) -> Result<Vec<f32>> {
        let lengths: Vec<usize> = pass.iter().map(|sequence| sequence.len()).collect();
        let bucket = self.buckets.holding(Bounds {
            sequences: pass.len(),
            tokens: lengths.iter().sum(),
        });
        self.capture(bucket)?;
        let Captured { graph, sequences } = self.graphs.get_mut(&bucket).expect("it was captured");

        // The bucket's spare rows keep earlier tokens. No sequence reads what becomes of them.
        let mut rows = Vec::with_capacity(2 * bucket.tokens);
        for sequence in pass {
            rows.extend(sequence.iter().zip(0..).flat_map(|(&id, at)| [id, at]));
        }
        let (stream, io) = (&self.stream, &mut self.io);
        stream.upload_into(&rows, &mut io.tokens.slice_mut(..rows.len())?)?;
        stream.set_lengths(sequences, &lengths)?;
        stream.replay(graph)?;
        let embeddings = io.embeddings.slice(..pass.len() * io.width)?;
        Ok(stream.download(&embeddings)?.wait()?)
    }

    fn capture(&mut self, bucket: Bounds) -> Result<()> {
        let Entry::Vacant(entry) = self.graphs.entry(bucket) else {
            return Ok(());
        };
        let (stream, max_length) = (&self.stream, self.tokenizer.max_length());
        let mut sequences = stream.sequences(bucket.sequences, max_length, bucket.tokens)?;
        if tunes(stream.device()) {
            // A capture cannot time anything, so a typical pass comes first.
            let count = bucket.sequences.min(bucket.tokens);
            let lengths = vec![max_length.min(bucket.tokens / count); count];
            stream.set_lengths(&mut sequences, &lengths)?;
            self.network.forward(stream, &sequences, &mut self.io)?;
        }
        let work = |stream: &Stream| self.network.forward(stream, &sequences, &mut self.io);
        let (graph, ()) = stream.device().capture(work)?;
        entry.insert(Captured { graph, sequences });
        Ok(())
    }
}
