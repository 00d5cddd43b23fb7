use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use crate::error::{Result, bail, decode};
use crate::ffi::{self, DeviceDescription};

/// A kind of device that this program was built for, such as `host` or `cuda`.
///
/// Nothing here creates a context on a GPU.
///
/// ```
/// for platform in gpubridge::Platform::all() {
///     match platform.devices() {
///         Ok(devices) => println!("{}: {} devices", platform.name(), devices.len()),
///         Err(reason) => println!("{}: {reason}", platform.name()),
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Platform {
    name: String,
    native: &'static ffi::Platform,
}

/// A vendor's library that a platform opens on first use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VendorLibrary {
    /// Such as `driver` or `cublasLt`.
    pub name: String,
    /// Its path and version, or why it cannot be used and the cure.
    pub status: Result<(PathBuf, String)>,
}

impl Platform {
    /// The platforms that Cargo features add, whether or not they are on.
    pub const OPTIONAL: &[&str] = &["cuda", "rocm", "xla-host", "xla-cuda"];

    /// The Cargo features that add an [optional](Self::OPTIONAL) platform, as `--features` takes them.
    pub fn features_for(name: &str) -> &str {
        match name {
            "xla-host" => "xla",
            "xla-cuda" => "xla,cuda",
            _ => name,
        }
    }

    /// The platforms that are built in, GPUs first.
    pub fn all() -> Vec<Self> {
        let mut all: Vec<Self> = ffi::platforms()
            .into_iter()
            .filter_map(|key| {
                // SAFETY: a registered platform lasts as long as the process.
                let native = unsafe { ffi::find_platform(&key.name).ok()?.as_ref()? };
                Some(Self {
                    name: key.name,
                    native,
                })
            })
            .collect();
        all.sort_by_key(|platform| platform.code_platform() == "host");
        all
    }

    /// The platform of this name, or an error that lists the others.
    pub fn named(name: &str) -> Result<Self> {
        let all = Self::all();
        if let Some(platform) = all.iter().find(|platform| platform.name == name) {
            return Ok(platform.clone());
        }
        let built = all.iter().map(Self::name).collect::<Vec<_>>().join(", ");
        if Self::OPTIONAL.contains(&name) {
            let features = Self::features_for(name).replace(',', "` feature and its `");
            bail!(
                NotFound,
                "the platform `{name}` is not built in (this program has: {built}); turn on gpubridge's `{features}` feature"
            );
        }
        bail!(
            NotFound,
            "there is no platform `{name}`; this program has: {built}"
        )
    }

    /// The first part of its devices' names.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The platform whose ops and modules its devices run: `cuda` for `xla-cuda`, and otherwise
    /// usually itself. Devices that agree in this and in their ordinal take each other's buffers.
    pub fn code_platform(&self) -> &str {
        match self.native.code_platform() {
            "" => &self.name,
            other => other,
        }
    }

    /// Its devices, in order. The error is [`NotFound`](crate::ErrorKind::NotFound) if the machine
    /// has none, and of another kind if it has some that cannot be used.
    pub fn devices(&self) -> Result<Vec<DeviceDescription>> {
        (0..self.device_count()?)
            .map(|ordinal| self.native.describe(ordinal).map_err(decode))
            .collect()
    }

    /// The math plugins and vendor handles that it offers, such as `blas`.
    pub fn plugins(&self) -> Vec<String> {
        let sources = [self.name(), self.code_platform()];
        let mut keys = ffi::plugins();
        keys.retain(|key| sources.contains(&key.platform.as_str()));
        let kinds: BTreeSet<_> = keys.into_iter().map(|key| key.name).collect();
        kinds.into_iter().collect()
    }

    /// Opens each vendor library that it may need, and says how that went.
    pub fn libraries(&self) -> Vec<VendorLibrary> {
        let probe = |name: String| {
            let loaded = ffi::probe_library(&self.name, &name).map_err(decode);
            VendorLibrary {
                name,
                status: loaded.map(|loaded| (loaded.path.into(), loaded.version)),
            }
        };
        let own = ffi::libraries().into_iter();
        own.filter(|key| key.platform == self.name)
            .map(|key| probe(key.name))
            .collect()
    }

    pub(crate) fn device_count(&self) -> Result<u32> {
        self.native.device_count().map_err(decode)
    }

    pub(crate) fn native(&self) -> &'static ffi::Platform {
        self.native
    }
}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Platform").field(&self.name).finish()
    }
}
