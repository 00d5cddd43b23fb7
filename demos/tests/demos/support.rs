use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use gpubridge::f16;
use serde_json::Value;
use tempfile::TempDir;

pub const DOCTOR: &str = env!("CARGO_BIN_EXE_gpubridge-doctor");
pub const GEMM: &str = env!("CARGO_BIN_EXE_gpubridge-gemm");
pub const MEMCPY: &str = env!("CARGO_BIN_EXE_gpubridge-memcpy");
pub const SHMEM: &str = env!("CARGO_BIN_EXE_gpubridge-shmem");

/// A command in a folder of its own.
pub struct Demo {
    pub command: Command,
    folder: TempDir,
}

impl Demo {
    pub fn new(program: &str, arguments: &str) -> Self {
        let (mut command, folder) = (Command::new(program), TempDir::new().unwrap());
        // Now, so that tuning adds nothing to the folder that `fail` counts.
        let cache = folder.path().join("cache");
        fs::create_dir(&cache).unwrap();
        command
            .args(arguments.split_whitespace())
            .current_dir(&folder)
            .env("GPUBRIDGE_CACHE_DIR", cache);
        Self { command, folder }
    }

    /// A shell script that calls the GEMM demo as `$GEMM`.
    pub fn script(script: &str) -> Self {
        let mut demo = Self::new("sh", "-ec").env("GEMM", GEMM);
        demo.command.arg(script);
        demo
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn succeed(&mut self) -> Output {
        let output = self.command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output
    }

    pub fn json(&mut self) -> Value {
        self.command.arg("--json");
        let output = self.succeed();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Expects one line that holds all of `words`, and no file made or removed.
    pub fn fail(&mut self, words: &[&str]) -> Output {
        let count_files = || fs::read_dir(&self.folder).unwrap().count();
        let before = count_files();
        let output = self.command.output().unwrap();
        let cause = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{cause}");
        assert_eq!(cause.lines().count(), 1, "{cause}");
        assert!(
            words.iter().all(|word| cause.contains(word)),
            "{words:?}: {cause}"
        );
        assert_eq!(count_files(), before);
        output
    }
}

pub fn platform<'a>(findings: &'a Value, name: &str) -> &'a Value {
    let mut platforms = findings["platforms"].as_array().unwrap().iter();
    platforms.find(|platform| platform["name"] == name).unwrap()
}

/// A .npy file, written without the crate that the demo reads it with.
pub fn npy(version: u8, descr: &str, is_fortran: bool, shape: &str, values: &[f64]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let mut file = b"\x93NUMPY".to_vec();
    file.extend([version, 0]);
    file.extend(&header.len().to_le_bytes()[..if version == 1 { 2 } else { 4 }]);
    file.extend(header.bytes());
    for &value in values {
        let mut bytes = match &descr[1..] {
            "f2" => f16::from_f64(value).to_le_bytes().to_vec(),
            "f8" => value.to_le_bytes().to_vec(),
            _ => (value as f32).to_le_bytes().to_vec(),
        };
        if descr.starts_with('>') {
            bytes.reverse();
        }
        file.extend(bytes);
    }
    file
}

pub fn npy_f32(shape: &str, values: &[f64]) -> Vec<u8> {
    npy(1, "<f4", false, shape, values)
}

/// The shape and the values in a file that the demo wrote.
pub fn parse_npy(mut file: &[u8]) -> (Vec<usize>, Vec<f64>) {
    fn widen<T: bytemuck::Pod + Into<f64>>(bytes: &[u8]) -> Vec<f64> {
        let elements = bytes.chunks(size_of::<T>());
        elements
            .map(|bytes| bytemuck::pod_read_unaligned::<T>(bytes).into())
            .collect()
    }
    let header = ndarray_npy::npy::header::Header::from_reader(&mut file).unwrap();
    assert!(!header.layout.is_fortran());
    let values = match header.type_descriptor.as_string().unwrap().as_str() {
        "<f2" => widen::<f16>(file),
        "<f4" => widen::<f32>(file),
        _ => widen::<f64>(file),
    };
    (header.shape, values)
}
