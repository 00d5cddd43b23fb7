use std::fmt;

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use gpubridge::{Device, Platform};
use serde::Serialize;

/// The flag that picks a device.
#[derive(clap::Args)]
pub struct DeviceArgs {
    /// auto (the first GPU, or else the host), host, cuda:0, ...; gpubridge-doctor lists them
    #[arg(long, default_value = "auto", value_name = "NAME")]
    device: String,
}

impl DeviceArgs {
    /// Opens the device that was asked for.
    pub fn open(&self) -> gpubridge::Result<Device> {
        Device::open(&self.device)
    }

    /// Like [`open`](Self::open), but a program that is built for GPUs takes the host only by name.
    pub fn open_without_fallback(&self) -> Result<Device> {
        let device = self.open()?;
        if device.name() == "host" && self.device.trim().eq_ignore_ascii_case("auto") {
            let absence =
                |gpu: &Platform| Some(format!("{}: {}", gpu.name(), gpu.devices().err()?));
            let reasons: Vec<_> = Platform::all().iter().filter_map(absence).collect();
            if !reasons.is_empty() {
                let reasons = reasons.join("; ");
                bail!("there is no GPU ({reasons}); to run on the CPU, say `--device host`");
            }
        }
        Ok(device)
    }
}

/// How a report names the device that it used.
#[derive(Serialize)]
pub struct DeviceInfo {
    device: String,
    device_name: String,
}

impl From<&Device> for DeviceInfo {
    fn from(device: &Device) -> Self {
        Self {
            device: device.name().into(),
            device_name: device.description().name.clone(),
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.device, self.device_name)
    }
}

/// Fails unless `device` has this much free.
///
/// Linux grants more memory than it has and kills the process that touches it, so a successful
/// allocation on the host proves nothing.
pub fn require_memory(device: &Device, bytes: u128) -> Result<()> {
    let free = device.free_memory()?;
    let needed = u64::try_from(bytes).map_or("over 16 EiB".into(), |n| ByteSize(n).to_string());
    ensure!(
        bytes <= free as u128,
        "it needs {needed} of memory, but {device} has {} free",
        ByteSize(free as u64)
    );
    Ok(())
}
