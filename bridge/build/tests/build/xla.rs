//! Finding XLA in TensorFlow's wheel.

use std::path::PathBuf;

use gpubridge_build::{Build, Result, Runtime};

use crate::package::{Package, assert_contains};

fn print_version(_: &mut Build) -> Result<()> {
    println!("cargo::version={}", Runtime::Xla.find()?.unwrap().version);
    Ok(())
}

fn fake_wheel(package: &Package, version: &str) -> PathBuf {
    for file in [
        &format!("tensorflow-{version}.dist-info/METADATA"),
        "tensorflow/include/xla/stream_executor/stream.h",
        "tensorflow/libtensorflow_framework.so.2",
    ] {
        package.write(&format!("{version}/{file}"), "");
    }
    package.path(version)
}

#[test]
fn only_the_supported_version_is_taken() {
    let mut package = Package::new(print_version);
    let wheel = fake_wheel(&package, "2.21.1");
    let directives = package.set("TENSORFLOW_HOME", wheel).build();
    assert_eq!(directives.values("version"), ["2.21.1"]);
    for version in ["2.20.0", "2.22.0", "2.210.0"] {
        let wheel = fake_wheel(&package, version);
        let error = package.set("TENSORFLOW_HOME", wheel).error();
        assert_contains(&error, &[version, "unsupported", "TensorFlow 2.21"]);
    }
}

#[test]
fn a_missing_wheel_comes_with_its_cure() {
    let mut package = Package::new(print_version);
    let no_tools = package.path("bin");
    package.unset("DEP_GPUBRIDGE_ROOT").set("PATH", no_tools);
    let error = package.unset("TENSORFLOW_HOME").error();
    let cure = "--target .sdk/xla --no-deps tensorflow==2.21.0";
    assert_contains(&error, &["`xla` feature", "TENSORFLOW_HOME", cure]);
}
