//! Compiles the plugins that the suite calls.

use std::env;
use std::path::PathBuf;

use gpubridge_build::{Build, Error};

fn sources(folder: &str, extension: &str) -> Vec<PathBuf> {
    println!("cargo::rerun-if-changed={folder}");
    let entries = std::fs::read_dir(folder).expect("the folder is in the repository");
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|other| other == extension));
    paths.sort();
    paths
}

fn variable(name: &str) -> PathBuf {
    env::var_os(name).expect("Cargo sets this").into()
}

fn main() -> Result<(), Error> {
    Build::new()
        .files(sources("plugins/kernels", "cu"))
        .compile_module("kernels")?;
    // Ops with no kernel of their own are spared nvcc.
    let without_kernels = sources("plugins/ops", "cc");
    Build::new()
        .cuda_files(sources("plugins/cuda", "cu"))
        .files(sources("plugins/ops", "cu"))
        .host_files(&without_kernels)
        .cuda_files(&without_kernels)
        .rocm_files(&without_kernels)
        .cpp_file("plugins/heap.cc")
        .compile("test_ops")?;
    #[cfg(feature = "xla")]
    Build::new()
        .link_runtime(gpubridge_build::Runtime::Xla)?
        .host_file("plugins/xla/ops.cc")
        .cuda_file("plugins/xla/ops.cc")
        .compile("xla_ops")?;
    libraries()?;
    shmem()?;
    if cfg!(feature = "torch") {
        torch()?;
    }
    #[cfg(feature = "cmake")]
    legacy()?;
    Ok(())
}

/// What conformance/shmem/plugins.rs calls: one kernel, by each way that code can arrive.
fn shmem() -> Result<(), Error> {
    const CALLS: &str = "plugins/shmem/calls.cc";
    let mut ring = Build::new();
    if cfg!(feature = "nvshmem") {
        Build::new()
            .include("../cpp")
            .host_file("plugins/shmem/network.cu")
            .compile("shmem_network")?;
        ring.nvshmem();
    }
    Build::new()
        .include("../cpp")
        .host_file("plugins/shmem/barrier.cu")
        .compile("shmem_barrier")?;
    let ring = || ring.clone().file("plugins/shmem/ring.cu").clone();
    ring().compile_module("ring_module")?;
    ring()
        .define("LINKAGE", "\"loaded\"")
        .compile_shared("ring")?;
    ring()
        .define("LINKAGE", "\"linked\"")
        .host_file(CALLS)
        .cuda_file(CALLS)
        .rocm_file(CALLS)
        .compile("shmem_ops")
}

/// What conformance/torch calls.
fn torch() -> Result<(), Error> {
    let mut build = Build::new();
    build.link_runtime(gpubridge_build::Runtime::Torch)?;
    (build.clone().cpp_file("plugins/torch/extension.cc")).compile_shared("torch_extension")?;
    build
        .host_file("plugins/torch/ops.cc")
        .cuda_file("plugins/torch/ops.cc")
        .compile("torch_ops")
}

/// What conformance/ops/libraries.rs embeds.
fn libraries() -> Result<(), Error> {
    const SOURCE: &str = "plugins/libraries/versioned.cu";
    let version = |number: &str| Build::new().define("VERSION", number).clone();
    version("1").file(SOURCE).compile_shared("v1")?;
    version("2").file(SOURCE).compile_shared("v2")?;
    version("3")
        .host_file(SOURCE)
        .define("_GLIBCXX_USE_CXX11_ABI", "0")
        .compile_shared("old_abi")?;
    version("4")
        .host_file(SOURCE)
        .flag("-static-libstdc++")
        // Clang objects to that flag where it does not link.
        .flag("-Wno-unused-command-line-argument")
        .compile_shared("own_runtime")?;
    version("5")
        .host_file(SOURCE)
        .define("NEEDS_DEPENDENCY", None)
        .shared_library(plain_library("dependency", "dependency", "-DVERSION=5"))
        .compile_shared("dependent")?;
    Build::new()
        .cpp_file("plugins/libraries/throwing.cc")
        .compile_shared("throwing")?;

    plain_library("foreign", "foreign", "-UABI_VERSION");
    let next_major = "-DABI_VERSION=GPUBRIDGE_ABI_MAJOR+1,0";
    plain_library("next_major", "foreign", next_major);
    let next_minor = "-DABI_VERSION=GPUBRIDGE_ABI_MAJOR,GPUBRIDGE_ABI_MINOR+1";
    plain_library("next_minor", "foreign", next_minor);
    Ok(())
}

/// A shared library that gpubridge-build has no part in.
fn plain_library(name: &str, source: &str, flag: &str) -> PathBuf {
    let source = format!("plugins/libraries/{source}.cc");
    println!("cargo::rerun-if-changed={source}");
    let library = variable("OUT_DIR").join(format!("lib{name}.so"));
    let mut compiler = cc::Build::new();
    compiler.cpp(true).pic(true);
    compiler.includes(env::split_paths(&variable("DEP_GPUBRIDGE_INCLUDE")));
    let mut command = compiler.get_compiler().to_command();
    command.args(["-shared", &format!("-Wl,-soname,lib{name}.so"), flag]);
    let status = command.arg(&source).arg("-o").arg(&library).status();
    assert!(status.is_ok_and(|status| status.success()), "{source}");
    library
}

/// The CMake project in legacy/, both ways: linked into the suite, and as a library to load.
#[cfg(feature = "cmake")]
fn legacy() -> Result<(), Error> {
    use gpubridge_build::{CmakeProject, Platform, Sdk};

    let has_cuda = Build::new().enabled_platforms()?.contains(&Platform::Cuda);
    let with_cuda = if has_cuda { "ON" } else { "OFF" };
    let project = CmakeProject::new("legacy").define("CLASSIFIER_CUDA", with_cuda);
    Build::new()
        .cmake_target(project, "classifier")
        .host_file("plugins/legacy/adapter.cc")
        .cuda_file("plugins/legacy/adapter.cc")
        .compile("classify")?;

    if env::var_os("DOCS_RS").is_some() {
        let folder = variable("OUT_DIR").join("legacy/build");
        let written = std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(folder.join("libclassify.so"), ""));
        written.expect("OUT_DIR is writable");
        return Ok(());
    }

    // This only runs CMake, as a team with no Cargo would.
    println!("cargo::rerun-if-changed=plugins/legacy");
    let mut plugin = cmake::Config::new("plugins/legacy");
    plugin
        .out_dir(variable("OUT_DIR").join("legacy"))
        .define("CMAKE_PREFIX_PATH", variable("DEP_GPUBRIDGE_ROOT"))
        .define("CLASSIFIER_CUDA", with_cuda)
        .build_target("classify");
    if has_cuda && let Some(sdk) = Sdk::find(Platform::Cuda)? {
        let is_shared = env::var_os("GPUBRIDGE_CUDART").is_some_and(|form| form == "shared");
        let runtime = if is_shared { "Shared" } else { "Static" };
        plugin
            .define("CUDAToolkit_ROOT", sdk.root())
            .define("CMAKE_CUDA_RUNTIME_LIBRARY", runtime);
    }
    plugin.build();
    Ok(())
}
