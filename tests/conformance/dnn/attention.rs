use gpubridge::Stream;
use gpubridge::dnn::{Attention, Float};
use gpubridge_tests::{Case, Outcome, Real, Target, case, read};

use super::rows::softmax_of;
use super::trial::{Problem, Trial, UNWRITTEN};

pub fn cases() -> Vec<Case> {
    vec![
        case!(random_shapes),
        case!(long_sequences_and_wide_heads),
        case!(lengths_change_between_replays),
        case!(a_nan_stays_in_its_sequence),
        case!(short_sequences_within_long_bounds),
    ]
}

#[derive(Clone, Debug)]
struct Attend {
    /// Each is run in turn. All but the first are replays of a graph.
    batches: Vec<Vec<usize>>,
    heads: usize,
    key_heads: usize,
    head_size: usize,
    scale: Option<f32>,
    is_causal: bool,
    /// Elements after each row of the inputs.
    padding: usize,
    /// A row of the keys and values that holds NaN.
    spoilt_row: Option<usize>,
    autotune: bool,
    /// Rows after the last that any batch uses. They count towards the bound on a length.
    spare_rows: usize,
}

fn plain(lengths: &[usize], head_size: usize) -> Attend {
    Attend {
        batches: vec![lengths.into()],
        heads: 1,
        key_heads: 1,
        head_size,
        scale: None,
        is_causal: false,
        padding: 0,
        spoilt_row: None,
        autotune: false,
        spare_rows: 2,
    }
}

impl Attend {
    fn strides(&self) -> [usize; 3] {
        [self.heads, self.key_heads, self.key_heads]
            .map(|heads| heads * self.head_size + self.padding)
    }

    fn describe(&self) -> Attention {
        let mut attention = Attention::new(self.heads, self.head_size)
            .key_heads(self.key_heads)
            .causal(self.is_causal)
            .autotune(self.autotune);
        if self.padding > 0 {
            let [queries, keys, values] = self.strides();
            attention = attention.row_strides(queries, keys, values);
        }
        self.scale.map_or(attention, |scale| attention.scale(scale))
    }

    fn reference(&self, lengths: &[usize], inputs: [&[f64]; 3]) -> Vec<f64> {
        let (size, strides) = (self.head_size, self.strides());
        let scale = self.scale.map_or((size as f64).powf(-0.5), f64::from);
        let at =
            |input: usize, row, head| &inputs[input][row * strides[input] + head * size..][..size];
        let (mut expected, mut start) = (Vec::new(), 0);
        for length in lengths {
            for query in start..start + length {
                let seen = start..if self.is_causal {
                    query + 1
                } else {
                    start + length
                };
                for head in 0..self.heads {
                    let shared = head / (self.heads / self.key_heads);
                    let score = |key| {
                        scale
                            * at(0, query, head)
                                .iter()
                                .zip(at(1, key, shared))
                                .map(|(q, k)| q * k)
                                .sum::<f64>()
                    };
                    let weights = softmax_of(&seen.clone().map(score).collect::<Vec<_>>());
                    expected.extend((0..size).map(|i| {
                        let terms = seen.clone().zip(&weights);
                        terms
                            .map(|(key, weight)| weight * at(2, key, shared)[i])
                            .sum::<f64>()
                    }));
                }
            }
            start += length;
        }
        expected
    }
}

impl Problem for Attend {
    fn check<T: Real + Float>(&self, trial: &mut Trial) -> Outcome {
        let batches = self.batches.iter();
        let count = batches.clone().map(Vec::len).max().unwrap_or(0);
        let longest = batches.clone().flatten().copied().max().unwrap_or(0);
        let tokens = batches
            .map(|lengths| lengths.iter().sum())
            .max()
            .unwrap_or(0);
        // Neither the spare rows nor what lies between rows may reach the result.
        let rows = tokens + self.spare_rows;
        let [queries, keys, values] = [0, 1, 2].map(|input| {
            let stride = self.strides()[input];
            trial.input_with::<T>(rows * stride, |index, value| {
                let (row, column) = (index / stride, index % stride);
                let is_spoilt = row >= tokens
                    || column >= stride - self.padding
                    || input > 0 && self.spoilt_row == Some(row);
                if is_spoilt {
                    f64::NAN
                } else {
                    value * [3.0, 2.0, 1.0][input]
                }
            })
        });
        let mut y = trial.output::<T>(rows * self.heads * self.head_size);

        let stream = &trial.stream;
        let mut sequences = stream.sequences(count + 1, longest + self.spare_rows, rows)?;
        let mut graph = None;
        for lengths in &self.batches {
            stream.set_lengths(&mut sequences, lengths)?;
            stream.fill(&mut y.view_mut(), T::narrow(UNWRITTEN))?;
            let mut run = |stream: &Stream| {
                stream.attend(
                    self.describe(),
                    &sequences,
                    &queries.view(),
                    &keys.view(),
                    &values.view(),
                    &mut y.view_mut(),
                )
            };
            if let Some(graph) = &graph {
                stream.replay(graph)?;
            } else {
                run(stream)?;
                graph = Some(stream.device().capture(run)?.0);
            }
            let mut expected = self.reference(
                lengths,
                [&queries, &keys, &values].map(|input| &input.values[..]),
            );
            expected.resize(y.values.len(), UNWRITTEN);
            trial.compare(&y, &expected, 1.0)?;
        }
        Ok(())
    }
}

pub fn random_shapes(target: Target) -> Outcome {
    Trial::new(target)?.sample(24, |trial| {
        let lengths: Vec<_> = (0..trial.size(1..=3))
            .map(|_| trial.pick(&[0, 1, 5, 17, 20]))
            .collect();
        let (heads, key_heads) = trial.pick(&[(1, 1), (2, 1), (2, 2), (4, 2)]);
        Attend {
            heads,
            key_heads,
            scale: trial.pick(&[None, None, Some(0.3), Some(-0.2)]),
            is_causal: trial.flip(),
            padding: trial.pick(&[0, 0, 3, 8]),
            ..plain(&lengths, trial.pick(&[1, 7, 8, 16, 24]))
        }
    })
}

pub fn long_sequences_and_wide_heads(target: Target) -> Outcome {
    let mut trial = Trial::new(target)?;
    for is_causal in [false, true] {
        trial.in_every_type(&Attend {
            is_causal,
            ..plain(&[131], 8)
        })?;
    }
    for (length, head_size) in [(9, 64), (35, 72), (3, 133), (2, Attention::MAX_HEAD_SIZE)] {
        trial.in_every_type(&plain(&[length], head_size))?;
    }
    Ok(())
}

pub fn lengths_change_between_replays(target: Target) -> Outcome {
    let mut trial = Trial::new(target)?;
    let batches = vec![vec![6, 9], vec![0, 2, 0, 11], vec![], vec![1]];
    for autotune in [false, true] {
        trial.in_every_type(&Attend {
            batches: batches.clone(),
            autotune,
            ..plain(&[], 16)
        })?;
    }
    let mut sequences = trial.stream.sequences(3, 9, 12)?;
    assert_eq!(read(&trial.stream, &sequences.offsets())?, [0; 4]);
    trial.stream.set_lengths(&mut sequences, &[4, 7])?;
    assert_eq!(read(&trial.stream, &sequences.offsets())?, [0, 4, 11, 11]);
    Ok(())
}

fn a_nan_stays_in_its_sequence(target: Target) -> Outcome {
    Trial::new(target)?.in_every_type(&Attend {
        spoilt_row: Some(5),
        ..plain(&[5, 3, 4], 16)
    })
}

/// Bounds like these go to cuDNN, where there is one.
pub fn short_sequences_within_long_bounds(target: Target) -> Outcome {
    let mut trial = Trial::new(target)?;
    let batches = vec![vec![5, 0, 3, 4], vec![], vec![2]];
    let long = Attend {
        batches,
        spare_rows: 520,
        ..plain(&[], 64)
    };
    trial.in_every_type(&Attend {
        spoilt_row: Some(5),
        ..long.clone()
    })?;
    trial.in_every_type(&Attend {
        is_causal: true,
        heads: 2,
        padding: 8,
        ..long
    })
}
