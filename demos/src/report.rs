use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;

/// What a shell reports for a process that `SIGPIPE` ended.
const CLOSED_PIPE: u8 = 141;

/// The flag that picks a report's form.
#[derive(clap::Args)]
pub struct ReportArgs {
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
}

impl ReportArgs {
    /// Writes `report` in the form that was asked for.
    pub fn write(&self, mut to: impl Write, report: &(impl Serialize + Display)) -> Result<()> {
        let text = if self.json {
            serde_json::to_string(report)?
        } else {
            report.to_string()
        };
        writeln!(to, "{}", text.trim_end()).context("writing the report")
    }
}

/// Ends a `main`. A failure is one line on standard error, unless the reader merely left.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    let kind = error.downcast_ref().map(io::Error::kind);
    if kind == Some(io::ErrorKind::BrokenPipe) {
        return CLOSED_PIPE.into();
    }
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let program = path.file_name().unwrap_or_default().display();
    let cause = format!("{error:#}").replace(char::is_control, " ");
    // If standard error is closed too, the exit code is all that can be said.
    let _ = writeln!(io::stderr(), "{program}: {cause}");
    ExitCode::FAILURE
}
