//! What every platform must do, written against the public API.

mod executor;
mod ops;

fn main() -> std::process::ExitCode {
    gpubridge_tests::run([executor::cases(), ops::cases()].concat())
}
