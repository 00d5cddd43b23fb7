//! Compiles the op against XLA's headers. It has no kernel, so it needs no GPU compiler.

use gpubridge_build::{Build, Error, Runtime};

fn main() -> Result<(), Error> {
    if !cfg!(feature = "xla") {
        return Ok(());
    }
    Build::new()
        .link_runtime(Runtime::Xla)?
        .host_file("plugins/op.cc")
        .cuda_file("plugins/op.cc")
        .compile("delay")
}
