//! Picks a plan's fastest algorithm by timing them all.

use super::gemm::Product;
use super::plan::Plan;
use crate::element::DType;
use crate::error::{ErrorKind, Result};
use crate::ffi::GemmOperands;
use crate::stream::Submission;

const ROUNDS: usize = 3;
/// Short products are repeated for about this long, to rise above the timer's resolution.
const SECONDS_PER_SAMPLE: f64 = 5e-4;
const MAX_REPEATS: f64 = 50.0;
/// An algorithm displaces the library's first choice only by more than noise.
const MARGIN: f64 = 1.02;

impl Submission<'_> {
    /// # Safety
    /// The plan is for `product`, whose operands this submission holds.
    pub(super) unsafe fn fastest_algorithm(
        &mut self,
        plan: &Plan,
        product: &Product,
    ) -> Result<usize> {
        let count = plan.native.algorithm_count();
        if count == 1 {
            return Ok(0);
        }
        // The caller's C may be an input, so the trials write elsewhere.
        let bytes = product.c_extent * DType::ALL[usize::from(product.problem.dtype)].size();
        let c = self.allocate(bytes)?;
        // SAFETY: the submission holds this memory.
        self.queue(|native| unsafe { native.fill(c.address, 0, 1, bytes) })?;
        let operands = GemmOperands {
            c: c.address,
            ..product.operands
        };

        // SAFETY: each algorithm is the plan's, and the new C is as large as the old.
        let mut time =
            |algorithm, repeats| match unsafe { self.time(plan, algorithm, &operands, repeats) } {
                // A candidate that does not run is only a loser.
                Err(error) if algorithm > 0 && error.kind() != ErrorKind::DeviceFault => {
                    Ok(f64::INFINITY)
                }
                seconds => seconds,
            };
        // The first run of each loads its code.
        (0..count).try_for_each(|algorithm| time(algorithm, 1).map(drop))?;
        let repeats = (SECONDS_PER_SAMPLE / time(0, 1)?).clamp(1.0, MAX_REPEATS) as usize;
        let mut best = vec![f64::INFINITY; count];
        // In turns, so that a clock that drifts favours none.
        for algorithm in (0..count).cycle().take(ROUNDS * count) {
            best[algorithm] = best[algorithm].min(time(algorithm, repeats)?);
        }
        best[0] /= MARGIN;
        Ok((0..count)
            .min_by(|&a, &b| best[a].total_cmp(&best[b]))
            .unwrap_or(0))
    }

    unsafe fn time(
        &mut self,
        plan: &Plan,
        algorithm: usize,
        operands: &GemmOperands,
        repeats: usize,
    ) -> Result<f64> {
        let start = self.timestamp()?;
        for _ in 0..repeats {
            // SAFETY: as the caller vouches.
            unsafe { self.run_plan(plan, algorithm, operands) }?;
        }
        let end = self.timestamp()?;
        // SAFETY: both events are timed, and have been recorded.
        self.context()
            .result(unsafe { end.synchronize().and_then(|()| end.seconds_since(&start)) })
    }
}
