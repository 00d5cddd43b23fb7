//! The few sizes of pass for which graphs are captured.

use gpubridge::Device;

/// The most that one pass over the network takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bounds {
    /// Texts.
    pub sequences: usize,
    /// Tokens, in all the texts together.
    pub tokens: usize,
}

pub struct Buckets {
    /// Both ascend.
    sequences: Vec<usize>,
    tokens: Vec<usize>,
}

impl Buckets {
    pub fn new(device: &Device, max_length: usize) -> Self {
        let description = device.description();
        if description.uses_host_memory {
            // Every row costs the same, so steps are fine. A pass's activations stay in cache.
            let most = (256 * description.processors as usize).clamp(512, 4096);
            Self::spaced(&[64], most.max(max_length), 1, 32)
        } else {
            // Rows come in tiles, and each size is tuned. Idle sequences cost empty blocks.
            Self::spaced(&[1, 16, 64, 256], max_length.max(16_384), 16, 4)
        }
    }

    /// Sizes up to `most`, at least `least_step` apart and `per_doubling` to each power of two.
    fn spaced(sequences: &[usize], most: usize, least_step: usize, per_doubling: usize) -> Self {
        let next = |&size: &usize| {
            let step = least_step.max((1 << size.ilog2()) / per_doubling);
            (size < most).then_some(size + step)
        };
        Self {
            sequences: sequences.into(),
            tokens: std::iter::successors(Some(least_step), next).collect(),
        }
    }

    pub fn largest(&self) -> Bounds {
        Bounds {
            sequences: self.sequences[self.sequences.len() - 1],
            tokens: self.tokens[self.tokens.len() - 1],
        }
    }

    /// The smallest that holds `pass`, which is within [`largest`](Self::largest).
    pub fn holding(&self, pass: Bounds) -> Bounds {
        let round = |sizes: &[usize], size| sizes[sizes.partition_point(|&held| held < size)];
        Bounds {
            sequences: round(&self.sequences, pass.sequences),
            tokens: round(&self.tokens, pass.tokens),
        }
    }

    /// All that sequences of 1 to `max_length` tokens can need.
    pub fn reachable(&self, max_length: usize) -> Vec<Bounds> {
        let ranges = |sizes: &[usize]| -> Vec<_> {
            let below = [0].iter().chain(sizes);
            below
                .zip(sizes)
                .map(|(below, &size)| (below + 1, size))
                .collect()
        };
        let mut buckets = Vec::new();
        for (fewest_sequences, sequences) in ranges(&self.sequences) {
            for (fewest_tokens, tokens) in ranges(&self.tokens) {
                if fewest_sequences <= tokens && fewest_tokens <= sequences * max_length {
                    buckets.push(Bounds { sequences, tokens });
                }
            }
        }
        buckets
    }
}
