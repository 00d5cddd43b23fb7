//! Random programs on several streams give what running their steps one by one gives.
//!
//! Streams are stalled at random, so work that lacks an ordering runs early and reads wrong bytes.

use std::ops::Range;

use anyhow::{Context, ensure};
use gpubridge::{Buffer, Event, Graph, Pending, PinnedBuffer, Stream};
use gpubridge_tests::{Case, Gate, Outcome, Target, case};
use rand::seq::{IndexedRandom, index};
use rand::{Rng, SeedableRng, rngs::SmallRng};

const PROGRAMS: u64 = 150;
const STEPS: usize = 120;
const STREAMS: usize = 4;
const BUFFERS: usize = 5;
const LEN: usize = 32;

pub fn cases() -> Vec<Case> {
    vec![
        case!(match_a_sequential_model).isolated(),
        case!(match_it_with_no_cache).isolated(),
    ]
}

fn match_a_sequential_model(target: Target) -> Outcome {
    // A GPU is stalled by a delay, which would make each program take seconds.
    let may_stall = target.is_host() && !target.is_synchronous() || target.standin().is_some();
    (0..PROGRAMS).try_for_each(|seed| {
        let program = Program::new(target, seed, may_stall)?;
        program.run().with_context(|| format!("with seed {seed}"))
    })
}

/// Dropped memory then goes back to the driver, which must also wait for its users.
fn match_it_with_no_cache(target: Target) -> Outcome {
    target.device()?.set_max_idle_memory(0);
    match_a_sequential_model(target)
}

/// A step that can be captured. Buffers are named by their place in [`Model::contents`].
#[derive(Clone)]
enum Edit {
    Fill(usize, Range<usize>, u32),
    Copy {
        from: (usize, Range<usize>),
        to: (usize, usize),
    },
}

#[derive(Default)]
struct Model {
    /// Of every buffer that there has been, since a graph may still use one that was dropped.
    contents: Vec<Vec<u32>>,
    pinned: Vec<u32>,
}

impl Model {
    fn apply(&mut self, edit: &Edit) {
        match edit.clone() {
            Edit::Fill(id, range, value) => self.contents[id][range].fill(value),
            Edit::Copy { from, to } => {
                let values = self.contents[from.0][from.1].to_vec();
                self.contents[to.0][to.1..][..values.len()].copy_from_slice(&values);
            }
        }
    }

    fn add(&mut self, values: Vec<u32>) -> usize {
        self.contents.push(values);
        self.contents.len() - 1
    }
}

struct Program {
    target: Target,
    rng: SmallRng,
    may_stall: bool,
    model: Model,
    gates: [Option<Gate>; STREAMS],
    streams: Vec<Stream>,
    buffers: Vec<(usize, Buffer<u32>)>,
    pinned: PinnedBuffer<u32>,
    graphs: Vec<(Graph, Vec<Edit>)>,
    events: Vec<Event>,
    downloads: Vec<(Pending<Vec<u32>>, Vec<u32>)>,
}

impl Program {
    fn new(target: Target, seed: u64, may_stall: bool) -> anyhow::Result<Self> {
        let streams = (0..STREAMS).map(|_| target.stream());
        let streams = streams.collect::<Result<Vec<_>, _>>()?;
        let mut model = Model {
            pinned: vec![0; LEN],
            ..Model::default()
        };
        let buffers = (0..BUFFERS).map(|_| Ok((model.add(vec![0; LEN]), streams[0].zeros(LEN)?)));
        Ok(Self {
            target,
            rng: SmallRng::seed_from_u64(seed),
            may_stall,
            buffers: buffers.collect::<gpubridge::Result<_>>()?,
            model,
            gates: Default::default(),
            streams,
            pinned: target.device()?.pinned(LEN)?,
            graphs: Vec::new(),
            events: Vec::new(),
            downloads: Vec::new(),
        })
    }

    fn run(mut self) -> Outcome {
        for step in 0..STEPS {
            if step % 30 == 0 {
                self.settle()?;
                self.stall_some()?;
            }
            self.step()?;
        }
        for (id, buffer) in &self.buffers {
            let expected = self.model.contents[*id].clone();
            self.downloads
                .push((self.streams[0].download(buffer)?, expected));
        }
        self.settle()
    }

    fn stall_some(&mut self) -> Outcome {
        // Stalling a stand-in's stream waits for it, so all are drained before any is stalled.
        self.streams.iter().try_for_each(Stream::synchronize)?;
        for (gate, stream) in self.gates.iter_mut().zip(&self.streams) {
            if self.rng.random() && self.may_stall {
                *gate = Some(self.target.gate(stream)?);
            }
        }
        Ok(())
    }

    /// Opens the gates, and checks all that the host can see.
    fn settle(&mut self) -> Outcome {
        self.gates = Default::default();
        if self.rng.random() {
            ensure!(
                self.pinned.as_slice()? == self.model.pinned,
                "the pinned buffer differs"
            );
        }
        self.model.pinned = self.values(LEN);
        self.pinned
            .as_mut_slice()?
            .copy_from_slice(&self.model.pinned);
        // Latest first, since the stand-in runs only what a wait needs.
        while let Some((pending, expected)) = self.downloads.pop() {
            let actual = pending.wait()?;
            ensure!(
                actual == expected,
                "downloaded {actual:?}, not {expected:?}"
            );
        }
        Ok(())
    }

    fn values(&mut self, len: usize) -> Vec<u32> {
        (0..len).map(|_| self.rng.random()).collect()
    }

    fn range(&mut self) -> Range<usize> {
        let start = self.rng.random_range(0..LEN / 2);
        start..self.rng.random_range(start..=LEN)
    }

    /// Queues or captures a fill, or a copy that may go through a temporary.
    fn edit(&mut self, stream: &Stream) -> gpubridge::Result<Edit> {
        let (range, pair) = (self.range(), index::sample(&mut self.rng, BUFFERS, 2));
        let pair = self
            .buffers
            .get_disjoint_mut([pair.index(0), pair.index(1)]);
        let [(from_id, from), (to_id, to)] = pair.expect("they differ");
        if self.rng.random_ratio(1, 3) {
            let value = self.rng.random();
            stream.fill(&mut to.slice_mut(range.clone())?, value)?;
            return Ok(Edit::Fill(*to_id, range, value));
        }
        let start = self.rng.random_range(0..=LEN - range.len());
        let (from, mut to) = (
            from.slice(range.clone())?,
            to.slice_mut(start..start + range.len())?,
        );
        if self.rng.random() {
            stream.copy(&stream.duplicate(&from)?, &mut to)?;
        } else {
            stream.copy(&from, &mut to)?;
        }
        Ok(Edit::Copy {
            from: (*from_id, range),
            to: (*to_id, start),
        })
    }

    fn step(&mut self) -> Outcome {
        let lane = self.rng.random_range(0..STREAMS);
        let (stream, range) = (self.streams[lane].clone(), self.range());
        let (slot, values) = (self.rng.random_range(0..BUFFERS), self.values(LEN));
        let (id, buffer) = &mut self.buffers[slot];
        let contents = &mut self.model.contents[*id];
        match self.rng.random_range(0..20) {
            0..6 => {
                let edit = self.edit(&stream)?;
                self.model.apply(&edit);
            }
            6..9 => {
                let pending = stream.download(&buffer.slice(range.clone())?)?;
                self.downloads.push((pending, contents[range].to_vec()));
            }
            9 | 10 => {
                stream.upload_into(
                    &values[range.clone()],
                    &mut buffer.slice_mut(range.clone())?,
                )?;
                contents[range.clone()].copy_from_slice(&values[range]);
            }
            11 => self.buffers[slot] = (self.model.add(values.clone()), stream.upload(&values)?),
            12 => {
                stream.copy(buffer, &mut self.pinned)?;
                self.model.pinned.clone_from(contents);
            }
            13 => {
                stream.copy(&self.pinned, buffer)?;
                contents.clone_from(&self.model.pinned);
            }
            14 => {
                let edits = |stream: &Stream| (0..3).map(|_| self.edit(stream)).collect();
                let captured = stream.device().capture(edits)?;
                self.graphs.insert(0, captured);
                self.graphs.truncate(2);
            }
            15 | 16 => {
                if let Some((graph, edits)) = self.graphs.choose(&mut self.rng) {
                    stream.replay(graph)?;
                    edits.iter().for_each(|edit| self.model.apply(edit));
                }
            }
            17 => {
                if let Some(event) = self.events.choose(&mut self.rng) {
                    stream.wait_for(event)?;
                }
                self.events.push(stream.record()?);
            }
            18 => self.gates[lane] = None,
            _ if self.gates[lane].is_none() => self.streams[lane] = self.target.stream()?,
            _ => {}
        }
        Ok(())
    }
}
