use gpubridge::{Device, Platform, Stream};
use gpubridge_standin::Standin;

/// What a case returns. It may also panic.
pub type Outcome = anyhow::Result<()>;

/// The platform that a case runs on.
#[derive(Clone, Copy)]
pub struct Target {
    /// Such as `host` or `cuda`.
    pub platform: &'static str,
}

impl Target {
    /// Its device of this ordinal.
    pub fn device_at(&self, ordinal: u32) -> gpubridge::Result<Device> {
        Device::open(&format!("{}:{ordinal}", self.platform))
    }

    /// Its first device.
    pub fn device(&self) -> gpubridge::Result<Device> {
        self.device_at(0)
    }

    /// A new stream on its first device.
    pub fn stream(&self) -> gpubridge::Result<Stream> {
        self.device()?.stream()
    }

    /// The stand-in driver, if that is what this platform runs on.
    pub fn standin(&self) -> Option<Standin> {
        Standin::get().filter(|_| self.platform != "host")
    }

    pub(crate) fn device_count(&self) -> gpubridge::Result<usize> {
        Ok(Platform::named(self.platform)?.devices()?.len())
    }
}

/// A test that runs once on each platform. Make one with [`case!`](crate::case!).
#[derive(Clone)]
#[must_use]
pub struct Case {
    pub(crate) name: String,
    pub(crate) body: fn(Target) -> Outcome,
    pub(crate) only: Option<&'static str>,
    pub(crate) computes: bool,
    pub(crate) needs_standin: bool,
    pub(crate) devices: usize,
    pub(crate) is_isolated: bool,
    pub(crate) variables: Vec<(&'static str, &'static str)>,
}

/// A [`Case`] named for its module and function.
#[macro_export]
macro_rules! case {
    ($function:ident) => {
        $crate::Case::new(module_path!(), stringify!($function), $function)
    };
}

impl Case {
    #[doc(hidden)]
    pub fn new(module: &str, function: &str, body: fn(Target) -> Outcome) -> Self {
        let module = module
            .split_once("::")
            .map_or(module, |(_crate, path)| path);
        Self {
            name: format!("{module}::{function}"),
            body,
            only: None,
            computes: false,
            needs_standin: false,
            devices: 1,
            is_isolated: false,
            variables: Vec::new(),
        }
    }

    /// It makes sense on this platform alone.
    pub fn only(self, platform: &'static str) -> Self {
        Self {
            only: Some(platform),
            ..self
        }
    }

    /// It checks what kernels or products compute, so it is skipped on the stand-in.
    pub fn computes(self) -> Self {
        Self {
            computes: true,
            ..self
        }
    }

    /// It steers the stand-in, in a process of its own, and is skipped on hardware.
    pub fn standin(self) -> Self {
        Self {
            needs_standin: true,
            ..self.only("cuda").isolated()
        }
    }

    /// It is skipped where there are fewer devices. The host shows as many as are asked for.
    pub fn devices(self, devices: usize) -> Self {
        Self {
            devices,
            ..self.isolated()
        }
    }

    /// It runs in a process of its own: it reads statistics, sets limits or causes a fault.
    pub fn isolated(self) -> Self {
        Self {
            is_isolated: true,
            ..self
        }
    }

    /// It runs in a process of its own with this variable set, which is added to its name.
    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self.name += &format!("[{}={value}]", name.trim_start_matches("GPUBRIDGE_"));
        self.isolated()
    }
}
