//! Says what gpubridge can use on this machine, what is missing, and the cure.

mod findings;
mod text;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use gpubridge::Device;
use gpubridge_demos::{Progress, ReportArgs, exit_code};

use crate::findings::Findings;

/// Lists platforms, devices, vendor libraries, plugins and ops, with what is missing and the cure.
///
/// It fails only if a library or a device that you name cannot be used.
#[derive(Parser)]
#[command(name = "gpubridge-doctor", version)]
struct Args {
    /// Plugin libraries whose ops to list. Loading one runs its code
    #[arg(value_name = "LIBRARY")]
    libraries: Vec<PathBuf>,
    /// Fail unless this device opens, such as cuda:0
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    #[command(flatten)]
    report: ReportArgs,
}

fn main() -> ExitCode {
    exit_code(run(&Args::parse()))
}

fn run(args: &Args) -> Result<()> {
    let progress = Progress::spinner("looking");
    let findings = Findings::gather(&args.libraries);
    drop(progress);

    let reported = args.report.write(io::stdout(), &findings);
    for library in &findings.plugin_libraries {
        if let Some(problem) = &library.problem {
            bail!("{}: {problem}", library.path);
        }
    }
    if let Some(name) = &args.device {
        Device::open(name)?;
    }
    reported
}
