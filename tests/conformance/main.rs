//! What every platform must do, written against the public API.

#[cfg(feature = "cudarc")]
mod cudarc;
mod dnn;
mod executor;
mod ops;

fn main() -> std::process::ExitCode {
    gpubridge_tests::run(
        [
            #[cfg(feature = "cudarc")]
            cudarc::cases(),
            dnn::cases(),
            executor::cases(),
            ops::cases(),
        ]
        .concat(),
    )
}
