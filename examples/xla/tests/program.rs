//! The program, run as a user would: directly, with no library path.

use std::process::{Command, Output};

// The build script links the op into every target, and the op needs gpubridge.
use gpubridge as _;

fn run(device: &str) -> Output {
    let mut program = Command::new(env!("CARGO_BIN_EXE_xla-delay"));
    program.arg(device).env_remove("LD_LIBRARY_PATH");
    program.env("CUDA_VISIBLE_DEVICES", "").output().unwrap()
}

fn assert_refused(device: &str, words: &str) {
    let output = run(device);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains(words), "{message}");
}

#[test]
fn prints_the_delayed_signal() {
    let output = run("xla-host");
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8_lossy(&output.stdout);
    assert_eq!(printed, "on xla-host: [0.0, 0.0, 1.0, 2.0, 3.0]\n");
}

#[test]
fn another_platform_has_no_xla_stream() {
    assert_refused("host", "call it on xla-host or xla-cuda");
}

#[test]
fn xla_cuda_with_no_gpu_is_an_error() {
    assert_refused("xla-cuda:0", "opening the device `xla-cuda:0`");
}
