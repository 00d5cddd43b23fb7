//! CMake both ways: its targets in our builds, and our plugins in its builds.

use std::env;
use std::path::PathBuf;

use gpubridge_build::CmakeProject;

use crate::package::{Package, assert_contains, fixture, output, plugin_names, repository};

const SOLVER: &str = "CUBLAS_STATUS_SUCCESS cudaSuccess";

#[test]
#[ignore = "needs cmake"]
fn a_target_brings_its_flags_and_all_its_libraries() {
    let mut package = Package::new(|build| {
        let project = CmakeProject::new(fixture("legacy")).define("SCALE", "2");
        build.cmake_target(project, &env::var("WANTED").unwrap());
        build.file("adapter.cc").compile("x")?;
        build.compile_shared("x").map(drop)
    });
    let adapter = "#include <engine.h>\n#include \"announce.h\"\n\
                   bool done = announce(GREETING \" \" + std::to_string(answer()));";
    package.write("adapter.cc", adapter);
    package.set("WANTED", "legacy::engine");
    assert_eq!(package.run(), ["a, b 42", "codec"]);
    assert_eq!(plugin_names(&package.path("out/libx.so")), ["a, b 42"]);

    let directives = package.build();
    let watched = directives.values("rerun-if-changed");
    assert!(watched.contains(&fixture("legacy").to_str().unwrap()));
    assert!(
        !watched
            .iter()
            .any(|path| package.path("").starts_with(path) || path.contains("/out/"))
    );

    package.write("adapter.cc", "");
    assert_eq!(package.set("WANTED", "loose").run(), ["codec"]);

    let error = package.set("WANTED", "motor").error();
    assert_contains(
        &error,
        &["no target `motor`", "engine, base, codecs, loose"],
    );
    assert_contains(
        &package.set("CMAKE", "/absent").error(),
        &["CMake 3.24", "/absent"],
    );
}

#[test]
#[ignore = "needs cmake, nvcc and cuBLAS"]
fn a_target_with_separable_device_code_is_device_linked() {
    let mut package = Package::new(|build| {
        build
            .cmake_target(fixture("legacy-cuda"), "solver")
            .warnings_as_errors(true);
        build.cuda_file(fixture("solver_adapter.cc")).compile("x")?;
        build.compile_shared("x").map(drop)
    });
    assert_eq!(package.with_cuda().run(), [SOLVER]);
    assert_eq!(plugin_names(&package.path("out/libx.so")), [SOLVER]);
}

fn build_plugin_project(package: &Package, platforms: &str) -> PathBuf {
    let mut configure = package.command("cmake");
    configure
        .arg("-S")
        .arg(fixture("plugin-project"))
        .args(["-B", "build"]);
    configure.arg(format!("-DCMAKE_PREFIX_PATH={}", repository().display()));
    output(configure.arg(format!("-DPLATFORMS={platforms}")));
    output(package.command("cmake").args(["--build", "build"]));
    package.path("build/libexample.so")
}

#[test]
#[ignore = "needs cmake"]
fn cmake_builds_a_host_plugin() {
    let package = Package::new(|_| unreachable!("there is no build script"));
    let plugin = build_plugin_project(&package, "host");
    assert_eq!(
        plugin_names(&plugin),
        ["configured", "host1", "unreferenced"]
    );
}

#[test]
#[ignore = "needs cmake, nvcc and cuBLAS"]
fn cmake_builds_a_plugin_for_both_platforms() {
    let mut package = Package::new(|_| unreachable!("there is no build script"));
    package.with_cuda().set("GPUBRIDGE_CUDA_ARCHS", "86-real");
    let plugin = build_plugin_project(&package, "host;cuda");
    assert_eq!(
        plugin_names(&plugin),
        [SOLVER, "configured", "cuda1", "host1", "unreferenced"]
    );
}
