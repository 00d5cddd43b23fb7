use std::process::Command;

use crate::support::{DOCTOR, Demo, platform};

#[test]
fn the_host_is_ready() {
    let findings = Demo::new(DOCTOR, "--device host").json();
    let host = platform(&findings, "host");
    assert_eq!(host["status"], "ready");
    assert_eq!(host["devices"][0]["device"], "host:0");
    assert!(host["plugins"].as_array().unwrap().contains(&"blas".into()));
}

#[cfg(not(feature = "cuda"))]
#[test]
fn a_platform_that_is_not_built_in_comes_with_its_feature() {
    let findings = Demo::new(DOCTOR, "").json();
    let cuda = platform(&findings, "cuda");
    assert_eq!(cuda["status"], "not_built_in");
    assert!(cuda["problem"].to_string().contains("--features cuda"));
}

#[test]
fn a_library_is_listed_though_another_is_refused() {
    let source = r#"
        #include <gpubridge/op.h>
        void shift(gpubridge::Context&, gpubridge::In<float>, gpubridge::Out<double>, float) {}
        GPUBRIDGE_OP("shift", shift);
    "#;
    let mut demo = Demo::new(DOCTOR, "shift.cc libshift.so").file("shift.cc", source);
    let cpp = concat!(env!("CARGO_MANIFEST_DIR"), "/../cpp");
    let compiled = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()))
        .args(["-std=c++17", "-shared", "-fPIC", "-DGPUBRIDGE_HOST"])
        .args([
            format!("-I{cpp}/include"),
            format!("{cpp}/library/library.cc"),
        ])
        .args([demo.path("shift.cc"), "-o".into(), demo.path("libshift.so")])
        .status();
    assert!(compiled.unwrap().success());
    let listing = String::from_utf8(demo.fail(&["shift.cc"]).stdout).unwrap();
    assert!(
        listing.contains("shift(In<f32>, Out<f64>, f32)"),
        "{listing}"
    );
}
