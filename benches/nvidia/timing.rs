//! Times two ways of queueing the same work, turn by turn.

use std::ffi::c_void;
use std::time::Instant;

use anyhow::Result;
use gpubridge::{Device, Stream};
use serde::Serialize;

pub const MAX_BYTES: usize = 64 << 20;
pub const SIZES: [usize; 8] = [
    8,
    256,
    4 << 10,
    64 << 10,
    256 << 10,
    1 << 20,
    16 << 20,
    MAX_BYTES,
];
const ROUNDS: usize = 9;

#[derive(Serialize)]
pub struct Row {
    name: String,
    status: &'static str,
    /// The best round's, for each call.
    gpubridge_us: Option<f64>,
    c_api_us: Option<f64>,
}

pub struct Timer {
    pub stream: Stream,
    pub rows: Vec<Row>,
    is_reporter: bool,
    only_checks: bool,
}

impl Timer {
    pub fn new(device: &Device, rank: usize, only_checks: bool) -> Result<Self> {
        Ok(Self {
            stream: device.stream()?,
            rows: Vec::new(),
            is_reporter: rank == 0,
            only_checks,
        })
    }

    /// `theirs` is given the native stream. Every rank makes the same number of calls.
    pub fn compare(
        &mut self,
        name: &str,
        bytes: usize,
        mut ours: impl FnMut(&Stream) -> gpubridge::Result<()>,
        mut theirs: impl FnMut(*mut c_void) -> Result<()>,
    ) -> Result<()> {
        let (stream, name) = (&self.stream, format!("{name}/{bytes}"));
        // SAFETY: what is queued on it is waited for below, while its memory is held.
        let native = unsafe { stream.raw_stream() };
        // A wait covers only the work that gpubridge knows of, so each batch ends with some.
        let mut fence = stream.zeros::<u8>(1)?;
        let mut time = |calls: usize, call: &mut dyn FnMut() -> Result<()>| -> Result<f64> {
            let start = Instant::now();
            (0..calls).try_for_each(|_| call())?;
            stream.fill(&mut fence, 0)?;
            stream.synchronize()?;
            Ok(start.elapsed().as_secs_f64() * 1e6 / calls as f64)
        };
        let (rounds, calls) = match self.only_checks {
            true => (1, 1),
            false => (ROUNDS, (8 * MAX_BYTES / bytes).min(200)),
        };
        let mut best = [f64::INFINITY; 2];
        for _ in 0..rounds {
            best[0] = best[0].min(time(calls, &mut || Ok(ours(stream)?))?);
            best[1] = best[1].min(time(calls, &mut || theirs(native))?);
        }
        let [ours, theirs] = best;
        if self.is_reporter && self.only_checks {
            println!("{name:32} checked");
        } else if self.is_reporter {
            let ratio = ours / theirs;
            println!("{name:32} {ours:10.2} us, C API {theirs:10.2} us, ratio {ratio:.2}");
        }
        let is_measured = !self.only_checks;
        self.rows.push(Row {
            name,
            status: if is_measured { "measured" } else { "checked" },
            gpubridge_us: is_measured.then_some(ours),
            c_api_us: is_measured.then_some(theirs),
        });
        Ok(())
    }
}
