//! Compiles and links C++ and GPU plugins for gpubridge, from a build script.

mod architectures;
mod build;
mod cargo;
mod cmake;
mod codemodel;
mod compiler;
mod error;
mod files;
mod jobs;
mod library;
mod nvcc;
mod objects;
mod platform;
mod products;
mod sdk;
mod step;

pub use build::Build;
pub use cargo::emit_rpaths;
pub use cmake::CmakeProject;
pub use error::{Error, ErrorKind, Result};
pub use platform::Platform;
pub use sdk::Sdk;
