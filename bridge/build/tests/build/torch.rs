//! Finding libtorch.

use std::path::PathBuf;

use gpubridge_build::{Build, Result, Runtime};

use crate::package::{Package, assert_contains};

fn print_libraries(_: &mut Build) -> Result<()> {
    for library in Runtime::Torch.find()?.unwrap().libraries {
        println!("cargo::library={}", library.file_name().unwrap().display());
    }
    Ok(())
}

fn fake_libtorch(package: &Package, minor: u32, libraries: &[&str]) -> PathBuf {
    let parts = [("MAJOR", 2), ("MINOR", minor), ("PATCH", 1)];
    let header = parts.map(|(part, number)| format!("#define TORCH_VERSION_{part} {number}\n"));
    let root = format!("{minor}/torch");
    package.write(
        &format!("{root}/include/torch/headeronly/version.h"),
        &header.concat(),
    );
    for name in libraries {
        package.write(&format!("{root}/lib/lib{name}.so"), "");
    }
    package.path(&minor.to_string())
}

#[test]
fn the_cuda_half_is_linked_if_it_is_there_and_needed_only_for_cuda() {
    let mut package = Package::new(print_libraries);
    let wheel = fake_libtorch(&package, 11, &["torch_cpu", "c10"]);
    let directives = package.set("LIBTORCH", wheel).build();
    assert_eq!(
        directives.values("library"),
        ["libtorch_cpu.so", "libc10.so"]
    );

    package
        .unset("DEP_GPUBRIDGE_ROOT")
        .set("CARGO_FEATURE_CUDA", "1");
    assert_contains(&package.error(), &["for the CPU alone", "`cuda` feature"]);
    fake_libtorch(&package, 11, &["torch_cuda", "c10_cuda"]);
    assert!(
        package
            .build()
            .values("library")
            .contains(&"libtorch_cuda.so")
    );
}

#[test]
fn another_version_is_refused_by_name() {
    let mut package = Package::new(print_libraries);
    for minor in [1, 10, 12] {
        let wheel = fake_libtorch(&package, minor, &["torch_cpu", "c10"]);
        let error = package.set("LIBTORCH", wheel).error();
        assert_contains(
            &error,
            &[
                &format!("libtorch 2.{minor}.1"),
                "unsupported",
                "libtorch 2.11",
            ],
        );
    }
}

#[test]
fn a_missing_libtorch_comes_with_its_cure() {
    let mut package = Package::new(print_libraries);
    let no_tools = package.path("bin");
    package.unset("DEP_GPUBRIDGE_ROOT").set("PATH", no_tools);
    let error = package.unset("LIBTORCH").error();
    let cure = "--target .sdk/torch torch==2.11.0";
    assert_contains(&error, &["`torch` feature", "LIBTORCH", cure]);
}
