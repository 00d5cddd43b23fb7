//! The program's output. tests/conformance/ops/nms.rs, at the root, tests the ops on each platform.

use std::process::Command;

#[test]
fn prints_the_kept_boxes() {
    let mut program = Command::new(env!("CARGO_BIN_EXE_nms"));
    let output = program.arg("host").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "on host\nbest two: [0, 3]\nbest two: [4, 2]\nall kept: [4, 2, 1]\n"
    );
}
