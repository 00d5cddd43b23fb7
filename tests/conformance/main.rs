//! What every platform must do, written against the public API.

#[cfg(feature = "cudarc")]
mod cudarc;
mod dlpack;
mod dnn;
mod executor;
#[cfg(any(feature = "nccl", feature = "torch"))]
mod nccl;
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
            dlpack::cases(),
            dnn::cases(),
            executor::cases(),
            #[cfg(any(feature = "nccl", feature = "torch"))]
            nccl::cases(),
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
