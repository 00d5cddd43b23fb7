//! What the doctor looks at. A failure is a finding, and never ends the examination.

use std::path::Path;

use gpubridge::{
    Device, DeviceDescription, ErrorKind, Library, Platform, Signature, VendorLibrary,
};
use serde::Serialize;

#[derive(Serialize)]
pub struct Findings {
    pub version: &'static str,
    /// The device that `auto` opens, unless there is an `auto_problem`.
    pub auto: Option<String>,
    pub auto_problem: Option<String>,
    pub platforms: Vec<PlatformFindings>,
    pub plugin_libraries: Vec<PluginLibrary>,
}

#[derive(Serialize)]
pub struct PlatformFindings {
    pub name: String,
    pub status: Status,
    pub problem: Option<String>,
    pub devices: Vec<DeviceFindings>,
    pub libraries: Vec<LibraryFindings>,
    pub plugins: Vec<String>,
    pub ops: Vec<Op>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ready,
    NoDevice,
    Broken,
    NotBuiltIn,
}

#[derive(Serialize)]
pub struct DeviceFindings {
    pub device: String,
    pub name: String,
    pub architecture: String,
    pub memory_bytes: usize,
    pub processors: u32,
    pub warp_size: u32,
}

#[derive(Serialize)]
pub struct LibraryFindings {
    pub name: String,
    #[serde(flatten)]
    pub state: LibraryState,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum LibraryState {
    Usable { path: String, version: String },
    Unusable { problem: String },
}

#[derive(Serialize)]
pub struct Op {
    pub name: String,
    pub platform: String,
    pub signature: String,
    pub origin: String,
}

#[derive(Serialize)]
pub struct PluginLibrary {
    pub path: String,
    pub problem: Option<String>,
    pub ops: Vec<Op>,
}

impl Findings {
    pub fn gather(plugin_libraries: &[impl AsRef<Path>]) -> Self {
        let built = Platform::all().into_iter().map(PlatformFindings::examine);
        let missing = Platform::OPTIONAL.iter().copied().filter_map(|name| {
            let problem = Platform::named(name).err()?;
            Some(PlatformFindings::not_built_in(name, &problem))
        });
        let auto = Device::open("auto");
        Self {
            version: env!("CARGO_PKG_VERSION"),
            auto: auto.as_ref().ok().map(Device::to_string),
            auto_problem: auto.err().map(|error| error.message().into()),
            // First, or the libraries' ops would be listed as the platforms' too.
            platforms: built.chain(missing).collect(),
            plugin_libraries: (plugin_libraries.iter())
                .map(|path| PluginLibrary::examine(path.as_ref()))
                .collect(),
        }
    }
}

impl PlatformFindings {
    fn examine(platform: Platform) -> Self {
        let name = platform.name();
        let (status, problem, devices) = match platform.devices() {
            Ok(devices) => (Status::Ready, None, devices),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (Status::NoDevice, Some(error), Vec::new())
            }
            Err(error) => (Status::Broken, Some(error), Vec::new()),
        };
        let describe = |(ordinal, device): (usize, DeviceDescription)| DeviceFindings {
            device: format!("{name}:{ordinal}"),
            name: device.name,
            architecture: device.architecture,
            memory_bytes: device.total_memory,
            processors: device.processors,
            warp_size: device.warp_size,
        };
        Self {
            name: name.into(),
            status,
            problem: problem.map(|error| error.to_string()),
            devices: devices.into_iter().enumerate().map(describe).collect(),
            libraries: platform.libraries().into_iter().map(Into::into).collect(),
            plugins: platform.plugins(),
            ops: platform.signatures().into_iter().map(Into::into).collect(),
        }
    }

    fn not_built_in(name: &str, problem: &gpubridge::Error) -> Self {
        Self {
            name: name.into(),
            status: Status::NotBuiltIn,
            problem: Some(format!(
                "{problem} (cargo build --release --features {})",
                Platform::features_for(name)
            )),
            devices: Vec::new(),
            libraries: Vec::new(),
            plugins: Vec::new(),
            ops: Vec::new(),
        }
    }
}

impl PluginLibrary {
    fn examine(path: &Path) -> Self {
        // SAFETY: the user named this library, and the help says that its code will run.
        let (ops, problem) = match unsafe { Library::load(path) } {
            Ok(library) => (library.signatures(), None),
            Err(error) => (Vec::new(), Some(error.message().into())),
        };
        Self {
            path: path.display().to_string(),
            problem,
            ops: ops.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<VendorLibrary> for LibraryFindings {
    fn from(library: VendorLibrary) -> Self {
        let state = match library.status {
            Ok((path, version)) => LibraryState::Usable {
                path: path.display().to_string(),
                version,
            },
            Err(error) => LibraryState::Unusable {
                problem: error.to_string(),
            },
        };
        Self {
            name: library.name,
            state,
        }
    }
}

impl From<Signature> for Op {
    fn from(signature: Signature) -> Self {
        Self {
            signature: signature.to_string(),
            name: signature.name,
            platform: signature.platform,
            origin: signature.origin,
        }
    }
}
