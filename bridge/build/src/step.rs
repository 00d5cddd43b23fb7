//! One command that makes one file, run only when something that it read has changed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::SystemTime;

use crate::{Error, Result, cargo, files};

pub(crate) struct Step {
    command: Command,
    output: PathBuf,
    inputs: Vec<PathBuf>,
    depfile: Option<PathBuf>,
    toolchain: String,
}

impl Step {
    pub fn new(command: Command, output: &Path) -> Self {
        Self {
            command,
            output: output.into(),
            inputs: Vec::new(),
            depfile: None,
            toolchain: String::new(),
        }
    }

    pub fn reading(mut self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let paths = inputs.into_iter().map(|path| path.as_ref().into());
        self.inputs.extend(paths);
        self
    }

    /// Has the compiler list what it reads. `toolchain` is text that changes when it does.
    pub fn compiling(mut self, toolchain: &str) -> Self {
        let depfile = self.output.with_added_extension("d");
        self.command.args(["-MD", "-MT", "object", "-MF"]);
        self.command.arg(&depfile);
        self.depfile = Some(depfile);
        self.toolchain = toolchain.into();
        self
    }

    pub fn output(&self) -> &Path {
        &self.output
    }

    /// Brings the output up to date and returns its path.
    pub fn run(mut self) -> Result<PathBuf> {
        let stamp = self.output.with_added_extension("stamp");
        let mut listed = self.listed_inputs();
        if !fs::read_to_string(&stamp).is_ok_and(|old| old == self.fingerprint(&listed)) {
            // `ar` would add to an old archive, and a running program may have mapped an old library.
            let _ = fs::remove_file(&self.output);
            let started = SystemTime::now();
            let output = execute(&mut self.command)?;
            cargo::warn(&String::from_utf8_lossy(&output.stderr));
            listed = self.listed_inputs();
            // A file saved while the compiler ran may not be the one that it read.
            let meanwhile = started..SystemTime::now();
            let is_edited =
                |path: &PathBuf| version(path).is_some_and(|v| meanwhile.contains(&v.0));
            if !listed.iter().any(is_edited) {
                fs::write(&stamp, self.fingerprint(&listed)).map_err(Error::at(&stamp))?;
            }
        }
        for input in self.inputs.iter().chain(&listed) {
            cargo::watch(input);
        }
        Ok(self.output)
    }

    fn listed_inputs(&self) -> Vec<PathBuf> {
        let text = self.depfile.as_ref().and_then(|path| fs::read(path).ok());
        parse_depfile(&String::from_utf8_lossy(&text.unwrap_or_default()))
    }

    fn fingerprint(&self, listed: &[PathBuf]) -> String {
        // Code generators rewrite their files on every run, so there only the content counts.
        let (generated, written): (Vec<_>, Vec<_>) =
            listed.iter().partition(|path| cargo::is_generated(path));
        let contents: Vec<_> = generated.iter().map(|path| fs::read(path).ok()).collect();
        let others = written.into_iter().chain(&self.inputs);
        let versions: Vec<_> = others.chain([&self.output]).map(|p| version(p)).collect();
        let arguments: Vec<_> = self.command.get_args().collect();
        let program = self.command.get_program();
        files::digest((program, arguments, &self.toolchain, versions, contents))
    }
}

fn version(path: &Path) -> Option<(SystemTime, u64)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

/// Runs a command and returns what it printed.
pub(crate) fn capture(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&execute(command)?.stdout).into_owned())
}

fn execute(command: &mut Command) -> Result<Output> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|cause| {
        Error::not_found(format!(
            "cannot run `{program}`: {cause}. Building needs a C++17 compiler and binutils \
             (on Debian: `apt install g++`); CXX names another compiler"
        ))
    })?;
    if output.status.success() {
        return Ok(output);
    }
    let arguments: Vec<_> = command.get_args().map(|a| format!("{a:?}")).collect();
    Err(Error::tool(format!(
        "`{program}` failed ({}):\n\n{}{}\nIts arguments were: {}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
        arguments.join(" ")
    )))
}

/// The prerequisites of a Make rule whose target has no colon.
fn parse_depfile(rule: &str) -> Vec<PathBuf> {
    let prerequisites = rule.split_once(':').map_or("", |(_, rest)| rest);
    // No path holds a NUL, so it can stand for an escaped space while the list is split.
    let list = prerequisites.replace("\\\n", " ").replace("\\ ", "\0");
    list.split_ascii_whitespace()
        .map(|path| {
            path.replace('\0', " ")
                .replace("\\#", "#")
                .replace("$$", "$")
        })
        .map(PathBuf::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depfile_escapes_are_undone() {
        let paths = parse_depfile("object : /a\\ b/c.cu \\\n  /d\\#e$$.h /f:g.h\n");
        assert_eq!(paths, ["/a b/c.cu", "/d#e$.h", "/f:g.h"].map(PathBuf::from));
    }
}
