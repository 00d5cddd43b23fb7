//! The harness of the conformance suite. Naming this crate links the test ops in.

mod case;
mod runner;

pub use case::{Case, Outcome, Target};
pub use runner::run;

/// The images of the kernels in plugins/kernels.
pub const KERNELS: &[(&str, &[u8])] = gpubridge::include_module!("kernels");
