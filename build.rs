//! What to compile and link. How is in bridge/build.

use std::env;

use gpubridge_build::{Build, Error, Platform, Runtime, Sdk};

const BRIDGES: [&str; 4] = [
    "bridge/src/ffi.rs",
    "bridge/src/ffi/collectives.rs",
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
    if cfg!(feature = "rocm") {
        platforms.push(Platform::Rocm);
    }
    let mut build = Build::new();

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
    if cfg!(feature = "mori") {
        sdk_libraries.extend(build.enable_mori()?);
    }
    if cfg!(feature = "cudnn") {
        sdk_libraries.extend(build.use_cudnn()?);
    }
    let openshmem = cfg!(feature = "openshmem").then(Sdk::find_openshmem);
    let openshmem = openshmem.transpose()?.flatten();
    sdk_libraries.extend(openshmem.iter().flat_map(Sdk::library_dirs).cloned());
    let xla = cfg!(feature = "xla").then(|| Runtime::Xla.find());
    let xla = xla.transpose()?.flatten();
    if let Some(xla) = &xla {
        let wheels = ["cublas", "cuda_runtime", "cudnn"];
        sdk_libraries.extend(wheels.map(|name| xla.root.join(format!("../nvidia/{name}/lib"))));
    }
    let sdk_libraries = env::join_paths(sdk_libraries).unwrap_or_default();
    println!(
        "cargo::rustc-env=GPUBRIDGE_SDK_LIBRARY_PATH={}",
        sdk_libraries.display()
    );

    build
        .platforms(platforms)
        .include("cpp/include")
        .publish()?;

    let mut bridges = BRIDGES.to_vec();
    bridges.extend(cfg!(feature = "torch").then_some("bridge/src/ffi/torch.rs"));
    bridges.extend(cfg!(feature = "tensorpipe").then_some("bridge/src/ffi/tensorpipe.rs"));
    for bridge in &bridges {
        println!("cargo::rerun-if-changed={bridge}");
    }
    let generated = cxx_build::bridges(bridges);
    let out_dir = env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    build
        .include("cpp")
        .include(format!("{out_dir}/cxxbridge/include"));
    if cfg!(feature = "torch") {
        torch(build.clone())?;
    }
    if cfg!(feature = "nvshmem") {
        // Apart, so that no other kernel becomes relocatable.
        build
            .clone()
            .nvshmem()
            .cuda_file("cpp/nvshmem/kernels.cu")
            .cuda_files(sources(
                "nvshmem",
                ["library", "provider", "runtime", "state"],
            ))
            .compile("gpubridge_nvshmem")?;
    }
    if cfg!(feature = "mori") {
        build.rocm_files(sources("mori", ["preconditions", "provider", "states"]));
    }
    if let Some(sdk) = &openshmem {
        let files = sources(
            "openshmem",
            ["collectives", "provider", "runtime", "static_data"],
        );
        build.includes(sdk.include_dirs()).host_files(files);
    }
    let gpu = sources("gpu", ["executor", "platform", "shmem_local", "stream"]);
    if cfg!(feature = "cudnn") {
        build.cuda_files(sources("cuda", ["cudnn", "cudnn_library"]));
        build.cuda_file("cpp/cuda/cudnn_sequences.cu");
    }
    if cfg!(feature = "nccl") {
        build.cuda_file("cpp/gpu/collectives.cc");
    }
    if let Some(xla) = &xla {
        // With the rest, since its platforms extend the host's and CUDA's classes.
        let version = format!("{:?}", xla.version);
        build
            .link_runtime(Runtime::Xla)?
            .define("GPUBRIDGE_TENSORFLOW_VERSION", version.as_str())
            .host_file("cpp/xla/host.cc")
            .cuda_files(sources("xla", ["cuda", "cuda_math"]));
    }
    build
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
        .cuda_files(&gpu)
        .rocm_files(&gpu)
        .rocm_file("cpp/rocm/driver.cc")
        .cuda_files(sources(
            "cuda",
            ["blas", "cublas_handles", "cublas_lt", "driver"],
        ))
        .files(KERNELS.map(|name| format!("kernels/{name}.cu")))
        .compile("gpubridge")
}

/// Apart, so that no other source sees libtorch's headers.
fn torch(mut build: Build) -> Result<(), Error> {
    if cfg!(feature = "tensorpipe") {
        build
            .cpp_file("cpp/pipes/bridge.cc")
            .cuda_file("cpp/pipes/cuda.cc");
    }
    build
        .link_runtime(Runtime::Torch)?
        // As libtorch was built. Its headers' assertions would slow every call.
        .define("NDEBUG", None)
        .include("cpp/torch/declarations")
        .cpp_files(sources("torch", ["boxed", "gloo", "models"]))
        .host_file("cpp/torch/library.cc")
        .cuda_files(sources("torch", ["cuda", "library"]))
        .compile("gpubridge_torch")
}

fn sources<const N: usize>(folder: &str, names: [&str; N]) -> [String; N] {
    names.map(|name| format!("cpp/{folder}/{name}.cc"))
}
