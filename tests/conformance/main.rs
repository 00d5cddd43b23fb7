//! What every platform must do, written against the public API.

#[cfg(feature = "cudarc")]
mod cudarc;
mod dnn;
mod executor;
mod ops;
mod shmem;
#[cfg(feature = "tensorpipe")]
mod tensorpipe;
#[cfg(feature = "torch")]
mod torch;
#[cfg(feature = "xla")]
mod xla;

fn main() -> std::process::ExitCode {
    gpubridge_tests::run(
        [
            #[cfg(feature = "cudarc")]
            cudarc::cases(),
            dnn::cases(),
            executor::cases(),
            ops::cases(),
            shmem::cases(),
            #[cfg(feature = "tensorpipe")]
            tensorpipe::cases(),
            #[cfg(feature = "torch")]
            torch::cases(),
            #[cfg(feature = "xla")]
            xla::cases(),
        ]
        .concat(),
    )
}
