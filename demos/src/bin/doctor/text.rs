//! The findings, for people.

use std::fmt::{Display, Formatter, Result};

use bytesize::ByteSize;

use crate::findings::{
    DeviceFindings, Findings, LibraryState, PlatformFindings, PluginLibrary, Status,
};

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "gpubridge {}", self.version)?;
        if let Some(device) = &self.auto {
            writeln!(f, "`auto` opens {device}")?;
        }
        if let Some(problem) = &self.auto_problem {
            writeln!(f, "`auto` fails: {problem}")?;
        }
        for platform in &self.platforms {
            write!(f, "\n{platform}")?;
        }
        for library in &self.plugin_libraries {
            write!(f, "\n{library}")?;
        }
        Ok(())
    }
}

impl Display for PlatformFindings {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let status = match self.status {
            Status::Ready => "ready",
            Status::NoDevice => "no device",
            Status::Broken => "broken",
            Status::NotBuiltIn => "not built in",
        };
        writeln!(f, "{}: {status}", self.name)?;
        if let Some(problem) = &self.problem {
            writeln!(f, "  problem  {problem}")?;
        }
        for device in &self.devices {
            writeln!(f, "  device   {device}")?;
        }
        for library in &self.libraries {
            write!(f, "  library  {}", library.name)?;
            match &library.state {
                LibraryState::Usable { path, version } => writeln!(f, " {version}: {path}"),
                LibraryState::Unusable { problem } if Some(problem) == self.problem.as_ref() => {
                    writeln!(f, ": as above")
                }
                LibraryState::Unusable { problem } => writeln!(f, ": {problem}"),
            }?;
        }
        if !self.plugins.is_empty() {
            writeln!(f, "  plugins  {}", self.plugins.join(", "))?;
        }
        self.ops
            .iter()
            .try_for_each(|op| writeln!(f, "  op       {}", op.signature))
    }
}

impl Display for DeviceFindings {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Self {
            device,
            name,
            architecture,
            processors,
            ..
        } = self;
        let memory = ByteSize(self.memory_bytes as u64);
        write!(
            f,
            "{device}  {name}, {architecture}, {memory}, {processors} processors"
        )
    }
}

impl Display for PluginLibrary {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "{}", self.path)?;
        match &self.problem {
            Some(problem) => writeln!(f, "  problem  {problem}"),
            None if self.ops.is_empty() => writeln!(f, "  no ops"),
            None => (self.ops.iter())
                .try_for_each(|op| writeln!(f, "  {:8} {}", op.platform, op.signature)),
        }
    }
}
