//! Picks the fastest of a plan's algorithms by timing them all.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use super::file::TuningFile;
use crate::error::{ErrorKind, Result};
use crate::stream::Submission;

const ROUNDS: usize = 4;
/// No sample starts after this long. The likeliest algorithms have had theirs.
const BUDGET: Duration = Duration::from_secs(1);
/// Short work is repeated for about this long, to rise above the timer's resolution.
const SECONDS_PER_SAMPLE: f64 = 5e-4;
const MAX_REPEATS: f64 = 50.0;
/// An algorithm displaces the library's first choice only by more than noise.
const MARGIN: f64 = 1.02;

impl Submission<'_> {
    /// The best of `count` algorithms, as found earlier on this kind of device or else now.
    ///
    /// `library` names what numbers the algorithms, with its version. `run` queues one, writing to
    /// the address of `output_bytes` of scratch, since the caller's output may also be an input.
    pub fn best_algorithm(
        &mut self,
        library: &str,
        problem: &dyn Debug,
        count: usize,
        output_bytes: usize,
        mut run: impl FnMut(&mut Self, usize, usize) -> Result<()>,
    ) -> Result<usize> {
        self.refuse_capture("tuning")?;
        if count == 1 {
            return Ok(0);
        }
        let device = &self.context().description;
        let key = format!(
            "{} {} x{}; gpubridge {}; {library}; {count} algorithms; {problem:?}",
            device.name,
            device.architecture,
            device.processors,
            env!("CARGO_PKG_VERSION")
        );
        let file = TuningFile::from_env();
        if let Some(algorithm) = file.recall(&key).filter(|&algorithm| algorithm < count) {
            return Ok(algorithm);
        }
        let output = self.allocate(output_bytes)?;
        // SAFETY: the submission holds this memory.
        self.queue(|native| unsafe { native.fill(output.address, 0, 1, output_bytes) })?;
        let algorithm = self.fastest(count, |submission, algorithm| {
            run(submission, algorithm, output.address)
        })?;
        file.remember(&key, algorithm);
        Ok(algorithm)
    }

    fn fastest(
        &mut self,
        count: usize,
        mut run: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<usize> {
        let mut time = |algorithm, repeats| match self
            .time(|submission| (0..repeats).try_for_each(|_| run(submission, algorithm)))
        {
            // A candidate that does not run is only a loser.
            Err(error) if algorithm > 0 && error.kind() != ErrorKind::DeviceFault => {
                Ok(f64::INFINITY)
            }
            seconds => seconds.map(|seconds| seconds / f64::from(repeats)),
        };
        let start = Instant::now();
        let mut best = vec![f64::INFINITY; count];
        // In turns, so that a clock that drifts favours none. The first round also loads the code.
        for algorithm in (0..count).cycle().take(ROUNDS * count) {
            if start.elapsed() > BUDGET && best[0].is_finite() {
                break;
            }
            let repeats = (SECONDS_PER_SAMPLE / best[0]).clamp(1.0, MAX_REPEATS) as u32;
            best[algorithm] = best[algorithm].min(time(algorithm, repeats)?);
        }
        best[0] /= MARGIN;
        Ok((0..count)
            .min_by(|&a, &b| best[a].total_cmp(&best[b]))
            .unwrap_or(0))
    }

    fn time(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<f64> {
        let start = self.timestamp()?;
        work(self)?;
        let end = self.timestamp()?;
        // SAFETY: both events are timed, and have been recorded.
        let seconds = unsafe { end.synchronize().and_then(|()| end.seconds_since(&start)) };
        self.context().result(seconds)
    }
}
