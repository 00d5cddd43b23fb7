//! The GPU architectures that CUDA code is built for, in the notation of CMake.

use std::fmt;

use crate::{Error, Result, cargo};

/// One entry: `90` is machine code and PTX, `90-real` machine code, `90-virtual` PTX.
pub(crate) struct Architecture {
    number: String,
    suffix: &'static str,
}

/// The list in `GPUBRIDGE_CUDA_ARCHS`, or the default for a toolkit's version.
pub(crate) fn select(version: (u32, u32)) -> Result<Vec<Architecture>> {
    let chosen = cargo::text_setting("GPUBRIDGE_CUDA_ARCHS");
    parse(chosen.as_deref().unwrap_or(default_list(version)))
}

/// The same, with a default that NVSHMEM's device library can be linked for.
pub(crate) fn select_for_nvshmem(version: (u32, u32)) -> Result<Vec<Architecture>> {
    let chosen = cargo::text_setting("GPUBRIDGE_CUDA_ARCHS");
    parse(&chosen.unwrap_or_else(|| default_list(version).replace("110-real;", "")))
}

/// Machine code runs on later GPUs of its own generation, and PTX on all later ones.
fn default_list(version: (u32, u32)) -> &'static str {
    match version {
        (13.., _) => "75-real;80-real;90-real;100-real;110-real;120",
        (12, 8..) => "70-real;80-real;90-real;100-real;120",
        _ => "70-real;80-real;90",
    }
}

fn parse(list: &str) -> Result<Vec<Architecture>> {
    let entries = list
        .split([',', ';', ' '])
        .filter(|entry| !entry.is_empty());
    let parsed: Option<Vec<_>> = entries.map(Architecture::parse).collect();
    parsed.filter(|all| !all.is_empty()).ok_or_else(|| {
        Error::configuration(format!(
            "GPUBRIDGE_CUDA_ARCHS is `{list}`, but must be a list such as `80,90a-real,120-virtual`"
        ))
    })
}

impl Architecture {
    fn parse(entry: &str) -> Option<Self> {
        let (number, suffix) = ["-real", "-virtual", ""]
            .into_iter()
            .find_map(|suffix| Some((entry.strip_suffix(suffix)?.to_owned(), suffix)))?;
        let digits = number.strip_suffix(['a', 'f']).unwrap_or(&number);
        let is_valid = digits.len() >= 2 && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_valid.then_some(Self { number, suffix })
    }

    pub fn nvcc_flag(&self) -> String {
        let number = &self.number;
        let code = match self.suffix {
            "-real" => format!("sm_{number}"),
            "-virtual" => format!("compute_{number}"),
            _ => format!("[sm_{number},compute_{number}]"),
        };
        format!("-gencode=arch=compute_{number},code={code}")
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.number, self.suffix)
    }
}
