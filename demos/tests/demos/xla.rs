//! The demos on XLA's Host platform.

use serde_json::Value;

use crate::support::{DOCTOR, Demo, GEMM, MEMCPY, platform};

/// Standard error is not checked, since TensorFlow writes to it as it loads.
fn json(program: &str, arguments: &str) -> Value {
    let output = Demo::new(program, &format!("--device xla-host --json {arguments}")).succeed();
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_doctor_shows_the_runtime() {
    let findings = json(DOCTOR, "");
    let xla = platform(&findings, "xla-host");
    assert_eq!(xla["status"], "ready");
    let libraries = xla["libraries"].to_string();
    assert!(libraries.contains("libtensorflow_cc.so.2") && libraries.contains("2.21."));
}

#[test]
fn the_demos_verify_their_results() {
    for (program, arguments) in [(GEMM, "--shape 33x17x65"), (MEMCPY, "--sizes 4KiB")] {
        let report = json(program, arguments);
        assert_eq!(report["device"], "xla-host");
        assert_eq!(report["verified"], true);
    }
}
