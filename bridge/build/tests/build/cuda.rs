//! The real nvcc. Nothing here needs a GPU.

use std::fs;

use crate::package::{Package, assert_contains, dynamic_section, fixture, plugin_names};

const FATBIN_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();

#[test]
#[ignore = "needs nvcc"]
fn one_source_serves_both_platforms_with_either_runtime() {
    let mut package = Package::new(|build| {
        build
            .file(fixture("portable.cu"))
            .cpp_file(fixture("helper.cc"));
        build.warnings_as_errors(true).compile("x")?;
        build.compile_shared("x").map(drop)
    });
    assert_eq!(package.with_cuda().run(), ["cuda1", "host1"]);
    assert!(!dynamic_section(&package.path("program")).contains("libcudart"));
    assert_eq!(
        plugin_names(&package.path("out/libx.so")),
        ["cuda1", "host1"]
    );

    assert_eq!(
        package.set("GPUBRIDGE_CUDART", "shared").run(),
        ["cuda1", "host1"]
    );
    for file in ["program", "out/libx.so"] {
        assert_contains(
            &dynamic_section(&package.path(file)),
            &["[libcudart.so.1", "(RUNPATH)"],
        );
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_macro_reaches_the_source_as_it_was_written() {
    const TEXT: &str = "a, 'b' $HOME `c` (d)";
    let mut package = Package::new(|build| {
        build
            .define("TEXT", &*format!("\"{TEXT}\""))
            .include("it's, here");
        build.cuda_file("it's, here/a.cu").compile("x")
    });
    package.write(
        "it's, here/a.cu",
        "#include <b.h>\nbool done = announce(TEXT SUFFIX);",
    );
    package.write("it's, here/b.h", "#include \"announce.h\"\n#define SUFFIX");
    package
        .with_cuda()
        .set("GPUBRIDGE_CUDA_ARCHS", "90-virtual");
    assert_eq!(package.run(), [TEXT]);
    package.write(
        "it's, here/b.h",
        "#include \"announce.h\"\n#define SUFFIX \"!\"",
    );
    assert_eq!(package.run(), [format!("{TEXT}!")]);
}

#[test]
#[ignore = "needs nvcc and cuBLAS"]
fn device_code_calls_across_files() {
    let mut package = Package::new(|build| {
        build.cuda_files(["legacy-cuda/twice.cu", "legacy-cuda/solver.cu"].map(fixture));
        build
            .cuda_file(fixture("solver_adapter.cc"))
            .link_cuda_library("cublas");
        build.compile_module("whole")?;
        build.separable_compilation(true).compile_module("linked")?;
        build.compile("x")
    });
    package.with_cuda().set("GPUBRIDGE_CUDA_ARCHS", "90");
    assert_eq!(package.run(), ["CUBLAS_STATUS_SUCCESS cudaSuccess"]);
    for name in ["whole", "linked"] {
        let image = fs::read(package.path(&format!("out/{name}.module/cuda.fatbin"))).unwrap();
        assert!(image.starts_with(&FATBIN_MAGIC));
        assert_contains(&String::from_utf8_lossy(&image), &["_Z5solvePf"]);
    }
}
