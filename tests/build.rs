//! Compiles the plugins that the suite calls.

use std::path::PathBuf;

use gpubridge_build::{Build, Error};

fn sources(folder: &str) -> Vec<PathBuf> {
    println!("cargo::rerun-if-changed={folder}");
    let entries = std::fs::read_dir(folder).expect("the folder is in the repository");
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cu"));
    paths.sort();
    paths
}

fn main() -> Result<(), Error> {
    Build::new()
        .files(sources("plugins/kernels"))
        .compile_module("kernels")?;
    Build::new()
        .files(sources("plugins/ops"))
        .compile("test_ops")
}
