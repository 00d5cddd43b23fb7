//! What to compile and link. How is in bridge/build.

use std::env;

use gpubridge_build::{Build, Error, Platform, Sdk};

const BRIDGES: [&str; 3] = [
    "bridge/src/ffi.rs",
    "bridge/src/ffi/dnn.rs",
    "bridge/src/ffi/shmem.rs",
];

const KERNELS: [&str; 8] = [
    "delay",
    "dnn/attention",
    "dnn/convolution",
    "dnn/pool",
    "dnn/rows",
    "fill",
    "gemm_epilogue",
    "shmem",
];

fn main() -> Result<(), Error> {
    let mut platforms = vec![Platform::Host];
    if cfg!(feature = "cuda") {
        platforms.push(Platform::Cuda);
    }

    // The last resort when a vendor's library is opened at run time.
    let mut sdk_libraries = Vec::new();
    for &platform in &platforms {
        sdk_libraries.extend(
            Sdk::find(platform)?
                .iter()
                .flat_map(Sdk::library_dirs)
                .cloned(),
        );
    }
    let sdk_libraries = env::join_paths(sdk_libraries).unwrap_or_default();
    println!(
        "cargo::rustc-env=GPUBRIDGE_SDK_LIBRARY_PATH={}",
        sdk_libraries.display()
    );

    let mut build = Build::new();
    build
        .platforms(platforms)
        .include("cpp/include")
        .publish()?;

    for bridge in BRIDGES {
        println!("cargo::rerun-if-changed={bridge}");
    }
    let generated = cxx_build::bridges(BRIDGES);
    let out_dir = env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    build
        .include("cpp")
        .include(format!("{out_dir}/cxxbridge/include"))
        .cpp_files(generated.get_files())
        .cpp_files(sources("core", ["dynamic_library", "registry"]))
        .host_files(sources(
            "host",
            [
                "blas",
                "dnn",
                "module",
                "platform",
                "queue",
                "shmem",
                "shmem_local",
                "stream",
            ],
        ))
        .cuda_files(sources(
            "gpu",
            ["executor", "platform", "shmem_local", "stream"],
        ))
        .cuda_files(sources(
            "cuda",
            ["blas", "cublas_handles", "cublas_lt", "driver"],
        ))
        .files(KERNELS.map(|name| format!("kernels/{name}.cu")))
        .compile("gpubridge")
}

fn sources<const N: usize>(folder: &str, names: [&str; N]) -> [String; N] {
    names.map(|name| format!("cpp/{folder}/{name}.cc"))
}
