//! A package in a temporary folder, with a build script that a test can run.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs, thread};

use gpubridge_build::{Build, Result};

/// Set in the copy of the test program that plays the build script.
const IS_SCRIPT: &str = "GPUBRIDGE_TEST_IS_SCRIPT";

pub struct Package {
    folder: tempfile::TempDir,
    environment: BTreeMap<String, OsString>,
}

/// What a build script said to Cargo.
pub struct Directives(String);

impl Package {
    /// Call this first in a test: the test runs again, up to here, for each run of the script.
    pub fn new(script: impl FnOnce(&mut Build) -> Result<()>) -> Self {
        if env::var_os(IS_SCRIPT).is_some() {
            println!();
            let result = script(Build::new().include(fixture("")));
            process::exit(result.map_or_else(
                |error| {
                    eprintln!("{error:?}");
                    1
                },
                |()| 0,
            ));
        }
        let folder = tempfile::Builder::new().prefix("a package ").tempdir();
        let mut package = Self {
            folder: folder.unwrap(),
            environment: BTreeMap::new(),
        };
        let triple = output(Command::new("rustc").args(["--print", "host-tuple"]));
        package
            .set("TARGET", triple.trim())
            .set("HOST", triple.trim());
        package
            .set("OPT_LEVEL", "0")
            .set("DEBUG", "false")
            .set("PROFILE", "debug");
        package
            .set("NUM_JOBS", "2")
            .set("DEP_GPUBRIDGE_PLATFORMS", "host");
        package.set("DEP_GPUBRIDGE_ROOT", repository());
        package.set("DEP_GPUBRIDGE_INCLUDE", repository().join("cpp/include"));
        package.set("CARGO_MANIFEST_DIR", package.path(""));
        package.set("OUT_DIR", package.path("out"));
        for name in ["PATH", "CMAKE_GENERATOR"] {
            if let Some(value) = env::var_os(name) {
                package.set(name, value);
            }
        }
        package
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.environment.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.environment.remove(name);
        self
    }

    /// Enables CUDA, with the SDK that the project itself would be built with.
    pub fn with_cuda(&mut self) -> &mut Self {
        for name in ["CUDA_HOME", "CUDA_PATH"] {
            self.set(name, env::var_os(name).unwrap_or_default());
        }
        self.set("DEP_GPUBRIDGE_PLATFORMS", "host,cuda")
    }

    /// Likewise for ROCm.
    pub fn with_rocm(&mut self) -> &mut Self {
        self.set("ROCM_PATH", env::var_os("ROCM_PATH").unwrap_or_default());
        self.set("DEP_GPUBRIDGE_PLATFORMS", "host,rocm")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// Writes a shell script.
    pub fn tool(&self, name: &str, body: &str) -> PathBuf {
        // Copied by another process: a child that another test is starting could inherit the file
        // while it is open for writing here, and it could then not be run.
        let text = self.write(&format!("{name}.sh"), &format!("#!/bin/sh\n{body}\n"));
        let path = self.path(name);
        output(Command::new("cp").arg(text).arg(&path));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Makes a CUDA SDK whose nvcc logs each compilation to `nvcc.log` and makes an empty object.
    pub fn fake_sdk(&self, root: &str, version: u32) -> PathBuf {
        let header = format!("#define CUDART_VERSION  {version}\n");
        self.write(&format!("{root}/include/cuda_runtime_api.h"), &header);
        self.write(&format!("{root}/lib/libcudart_static.a"), "!<arch>\n");
        self.write(&format!("{root}/lib/libcudart.so.13"), "");
        let nvcc = r#"[ "$1" = --version ] && exit
echo "$@" >> nvcc.log
while [ "$1" != -o ]; do shift; done
echo 'static int unused;' | c++ -x c++ -c - -o "$2""#;
        self.tool(&format!("{root}/bin/nvcc"), nvcc);
        self.path(root)
    }

    /// The lines that were added to a log since the last call.
    pub fn take_log(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.path(name)).unwrap_or_default();
        self.write(name, "");
        text.lines().map(String::from).collect()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path(""));
        command.env_clear().envs(&self.environment);
        command
    }

    pub fn script(&self) -> Command {
        fs::create_dir_all(self.path("out")).unwrap();
        let mut command = self.command(env::current_exe().unwrap());
        command.args(["--exact", "--include-ignored", "--nocapture"]);
        command.arg(thread::current().name().unwrap());
        command.env(IS_SCRIPT, "1");
        command
    }

    pub fn build(&self) -> Directives {
        Directives(output(&mut self.script()))
    }

    /// The message of a build that must fail.
    pub fn error(&self) -> String {
        let result = self.script().output().unwrap();
        assert_eq!(result.status.code(), Some(1), "{result:?}");
        String::from_utf8(result.stderr).unwrap()
    }

    /// Builds, links a Rust program with the result and runs it. Returns its lines, sorted.
    pub fn run(&self) -> Vec<String> {
        let directives = self.build();
        let registry = fs::read_to_string(fixture("registry.rs")).unwrap();
        let mut rustc = Command::new("rustc");
        rustc.args(env::var("RUSTFLAGS").unwrap_or_default().split_whitespace());
        rustc.arg(self.write("main.rs", &(registry + "fn main() {}")));
        rustc
            .args(["--edition=2024", "-o"])
            .arg(self.path("program"));
        output(rustc.args(directives.rustc_flags()).arg("-lstdc++"));
        sorted_lines(&output(&mut self.command(self.path("program"))))
    }

    /// Builds a library of the package's own with the C++ compiler.
    pub fn prebuild(&self, library: &str, source: &str) {
        let source = self.write(&format!("{library}.cc"), source);
        let mut compiler = self.command("c++");
        compiler.arg("-fPIC").arg(source);
        if library.ends_with(".a") {
            output(compiler.args(["-c", "-o", "member.o"]));
            output(self.command("ar").args(["crs", library, "member.o"]));
        } else {
            let name = library.rsplit('/').next().unwrap();
            output(compiler.args(["-shared", &format!("-Wl,-soname,{name}"), "-o", library]));
        }
    }
}

impl Directives {
    pub fn rustc_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for (directive, flag) in [("search", "-L"), ("lib", "-l"), ("arg", "-Clink-arg=")] {
            let values = self.values(&format!("rustc-link-{directive}"));
            flags.extend(values.iter().map(|value| format!("{flag}{value}")));
        }
        flags
    }

    pub fn values(&self, directive: &str) -> Vec<&str> {
        let prefix = format!("cargo::{directive}=");
        let lines = self.0.lines();
        lines
            .filter_map(|line| line.strip_prefix(&prefix))
            .collect()
    }
}

pub fn repository() -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    path.canonicalize().unwrap()
}

pub fn fixture(name: &str) -> PathBuf {
    repository().join("bridge/build/tests/fixtures").join(name)
}

/// A source whose initialiser prints `line`.
pub fn printing(line: &str) -> String {
    format!("#include <cstdio>\n[[maybe_unused]] static int printed = std::puts(\"{line}\");\n")
}

/// What a command that must succeed prints.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let result = command.output().unwrap();
    let [stdout, stderr] = [result.stdout, result.stderr].map(|b| String::from_utf8(b).unwrap());
    let lines = stdout.lines().filter(|line| !line.contains("rerun-if"));
    let said = lines.collect::<Vec<_>>().join("\n");
    assert!(result.status.success(), "{command:?}\n{said}\n{stderr}");
    stdout
}

pub fn sorted_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    lines.sort();
    lines
}

pub fn exports(library: &Path) -> Vec<String> {
    let mut nm = Command::new("nm");
    sorted_lines(&output(nm.args(["-Dj", "--defined-only"]).arg(library)))
}

pub fn dynamic_section(file: &Path) -> String {
    output(Command::new("readelf").arg("-d").arg(file))
}

/// Loads a plugin library globally and for good, and returns the names of its plugins, sorted.
pub fn plugin_names(path: &Path) -> Vec<String> {
    use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
    #[repr(C)]
    struct Plugin([u32; 2], *const c_char);
    type List = extern "C" fn(&mut usize) -> *const &'static Plugin;

    assert_eq!(
        exports(path),
        ["gpubridge_abi_version", "gpubridge_plugins"]
    );
    // SAFETY: the test built the library, and these are the types that library.cc gives its symbols.
    unsafe {
        let library = Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL).unwrap();
        let library = Box::leak(Box::new(library));
        let version = library.get::<*const [u32; 2]>("gpubridge_abi_version");
        assert_eq!((**version.unwrap())[0], 1);
        let mut count = 0;
        let plugins = library.get::<List>("gpubridge_plugins").unwrap()(&mut count);
        let names = (0..count).map(|i| CStr::from_ptr((*plugins.add(i)).1).to_str().unwrap());
        sorted_lines(&names.collect::<Vec<_>>().join("\n"))
    }
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
