//! Runs build scripts as Cargo would, and then what they built.

mod cmake;
mod cuda;
mod discovery;
mod downstream;
mod incremental;
mod linking;
mod package;
mod rocm;
mod torch;
mod xla;
