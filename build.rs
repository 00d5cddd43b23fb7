//! What to compile and link. How is in bridge/build.

use std::env;
use std::path::PathBuf;

use gpubridge_build::{Build, Error, Platform, Runtime, Sdk};

const BRIDGES: [(&str, bool); 6] = [
    ("ffi", true),
    ("ffi/collectives", true),
    ("ffi/dnn", true),
    ("ffi/shmem", true),
    ("ffi/tensorpipe", cfg!(feature = "tensorpipe")),
    ("ffi/torch", cfg!(feature = "torch")),
];

const CORE: &str = "dynamic_library registry";
const HOST: &str = "blas dnn module platform queue shmem shmem_local stream";
const GPU: &str = "executor platform shmem_local stream";
const CUDA: &str = "blas cublas_handles cublas_lt driver";
const KERNELS: &str =
    "delay dnn/attention dnn/convolution dnn/pool dnn/rows fill gemm_epilogue shmem";

fn main() -> Result<(), Error> {
    let mut platforms = vec![Platform::Host];
    platforms.extend(cfg!(feature = "cuda").then_some(Platform::Cuda));
    platforms.extend(cfg!(feature = "rocm").then_some(Platform::Rocm));

    // The last resort when a vendor's library is opened at run time.
    let mut library_dirs = Vec::new();
    for &platform in &platforms {
        library_dirs.extend(
            Sdk::find(platform)?
                .iter()
                .flat_map(Sdk::library_dirs)
                .cloned(),
        );
    }
    let mut build = Build::new();
    if cfg!(feature = "mori") {
        library_dirs.extend(build.enable_mori()?);
    }
    if cfg!(feature = "cudnn") {
        library_dirs.extend(build.use_cudnn()?);
    }
    build
        .platforms(platforms)
        .include("cpp/include")
        .publish()?;

    let bridges = BRIDGES.iter().filter(|(_, is_on)| *is_on);
    let generated = cxx_build::bridges(bridges.map(|(name, _)| format!("bridge/src/{name}.rs")));
    let out_dir = env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    build
        .include("cpp")
        .include(format!("{out_dir}/cxxbridge/include"));

    if cfg!(feature = "torch") {
        torch(build.clone())?;
    }
    if cfg!(feature = "nvshmem") {
        nvshmem(build.clone())?;
    }
    if cfg!(feature = "openshmem") {
        library_dirs.extend(openshmem(&mut build)?);
    }
    if cfg!(feature = "xla") {
        library_dirs.extend(xla(&mut build)?);
    }
    if cfg!(feature = "mori") {
        build.rocm_files(sources("mori", "preconditions provider states"));
    }
    if cfg!(feature = "cudnn") {
        build.cuda_files(sources("cuda", "cudnn cudnn_library"));
        build.cuda_file("cpp/cuda/cudnn_sequences.cu");
    }
    if cfg!(feature = "nccl") {
        build.cuda_files(sources("gpu", "collectives"));
    }

    let library_path = env::join_paths(library_dirs).unwrap_or_default();
    println!(
        "cargo::rustc-env=GPUBRIDGE_SDK_LIBRARY_PATH={}",
        library_path.display()
    );
    build
        .cpp_files(generated.get_files())
        .cpp_files(sources("core", CORE))
        .host_files(sources("host", HOST))
        .cuda_files(sources("gpu", GPU).chain(sources("cuda", CUDA)))
        .rocm_files(sources("gpu", GPU).chain(sources("rocm", "driver")))
        .files(KERNELS.split(' ').map(|name| format!("kernels/{name}.cu")))
        .compile("gpubridge")
}

/// Apart, so that no other source sees libtorch's headers.
fn torch(mut build: Build) -> Result<(), Error> {
    if cfg!(feature = "tensorpipe") {
        build.cpp_files(sources("pipes", "bridge"));
        build.cuda_files(sources("pipes", "cuda"));
    }
    build
        .link_runtime(Runtime::Torch)?
        // As libtorch was built. Its headers' assertions would slow every call.
        .define("NDEBUG", None)
        .include("cpp/torch/declarations")
        .cpp_files(sources("torch", "boxed gloo models"))
        .host_files(sources("torch", "library"))
        .cuda_files(sources("torch", "cuda library"))
        .compile("gpubridge_torch")
}

/// Apart, so that no other kernel becomes relocatable.
fn nvshmem(mut build: Build) -> Result<(), Error> {
    build
        .nvshmem()
        .cuda_file("cpp/nvshmem/kernels.cu")
        .cuda_files(sources("nvshmem", "library provider runtime state"))
        .compile("gpubridge_nvshmem")
}

/// Returns the folders of its libraries.
fn openshmem(build: &mut Build) -> Result<Vec<PathBuf>, Error> {
    let Some(sdk) = Sdk::find_openshmem()? else {
        return Ok(Vec::new());
    };
    let files = sources("openshmem", "collectives provider runtime static_data");
    build.includes(sdk.include_dirs()).host_files(files);
    Ok(sdk.library_dirs().to_vec())
}

/// With the rest, since its platforms extend the host's and CUDA's classes. Returns the folders of
/// the CUDA libraries that it opens.
fn xla(build: &mut Build) -> Result<Vec<PathBuf>, Error> {
    let Some(xla) = Runtime::Xla.find()? else {
        return Ok(Vec::new());
    };
    let version = format!("{:?}", xla.version);
    build
        .link_runtime(Runtime::Xla)?
        .define("GPUBRIDGE_TENSORFLOW_VERSION", version.as_str())
        .host_files(sources("xla", "host"))
        .cuda_files(sources("xla", "cuda cuda_math"));
    let folder = |wheel| xla.root.join(format!("../nvidia/{wheel}/lib"));
    Ok(["cublas", "cuda_runtime", "cudnn"].map(folder).into())
}

fn sources(folder: &str, names: &str) -> impl Iterator<Item = String> {
    names
        .split(' ')
        .map(move |name| format!("cpp/{folder}/{name}.cc"))
}
