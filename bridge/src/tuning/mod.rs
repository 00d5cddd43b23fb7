//! Plans: cached for the process, tuned on request, and with the winners kept in a file.

mod file;
mod plans;
mod timing;

pub use plans::{Chosen, PlanCache};

/// How many of a library's algorithms are tried.
pub const MAX_CANDIDATES: usize = 16;

/// The alignment of all these addresses, in few classes, so that views at many offsets do not each
/// need a plan.
#[inline]
pub fn common_alignment(addresses: &[usize]) -> u32 {
    match 1
        << addresses
            .iter()
            .fold(256, |bits, address| bits | address)
            .trailing_zeros()
    {
        256 => 256,
        alignment => 16.min(alignment),
    }
}
