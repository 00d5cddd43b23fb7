//! The demos on XLA's Host platform.

use crate::support::{DOCTOR, Demo, GEMM, MEMCPY, platform};

#[test]
fn the_doctor_shows_the_runtime() {
    let findings = Demo::new(DOCTOR, "--device xla-host").json();
    let xla = platform(&findings, "xla-host");
    assert_eq!(xla["status"], "ready");
    let libraries = xla["libraries"].to_string();
    assert!(libraries.contains("libtensorflow_cc.so.2") && libraries.contains("2.21."));
}

#[test]
fn the_demos_verify_their_results() {
    for (program, arguments) in [(GEMM, "--shape 33x17x65"), (MEMCPY, "--sizes 4KiB")] {
        let report = Demo::new(program, &format!("--device xla-host {arguments}")).json();
        assert_eq!(report["device"], "xla-host");
        assert_eq!(report["verified"], true);
    }
}
