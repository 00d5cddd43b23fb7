//! Symmetric memory. job.rs says how to choose the provider.

mod allocation;
mod collectives;
mod driver;
mod failures;
mod job;
mod joining;
#[cfg(feature = "mori")]
mod mori;
#[cfg(feature = "nvshmem")]
mod nvshmem;
mod one_sided;
mod plugins;
mod streams;

use gpubridge_tests::Case;

pub fn cases() -> Vec<Case> {
    [
        allocation::cases(),
        collectives::cases(),
        driver::cases(),
        failures::cases(),
        joining::cases(),
        #[cfg(feature = "mori")]
        mori::cases(),
        #[cfg(feature = "nvshmem")]
        nvshmem::cases(),
        one_sided::cases(),
        plugins::cases(),
        streams::cases(),
    ]
    .concat()
}

/// What PE `rank` contributes. No two PEs or places have the same.
fn words(rank: usize, len: usize) -> Vec<u32> {
    (1..=len).map(|i| (rank << 24 | i) as u32).collect()
}
