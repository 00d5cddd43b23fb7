//! Compiles the kernel, the ops and the bare C++ loops that are timed.

use gpubridge_build::{Build, Error};

fn main() -> Result<(), Error> {
    Build::new()
        .file("plugins/empty.cu")
        .compile_module("empty")?;
    Build::new()
        .file("plugins/four_tensors.cu")
        .define("LINKAGE", "\"loaded\"")
        .compile_shared("loaded")?;
    Build::new()
        .file("plugins/four_tensors.cu")
        .define("LINKAGE", "\"static\"")
        .cuda_file("plugins/bare.cc")
        .compile("bench_ops")
}
