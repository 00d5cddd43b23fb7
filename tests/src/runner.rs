//! Runs each case on each platform. What cannot run is shown as ignored, with the reason.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;
use std::{env, fs::File};

use anyhow::{Context, bail, ensure};
use libtest_mimic::{Arguments, Failed, Trial};
use wait_timeout::ChildExt;

use crate::{Case, Outcome, Target};

const PLATFORMS: [&str; 2] = ["host", "cuda"];
/// Names the one case that a child process is to run.
const CHILD: &str = "GPUBRIDGE_TEST_CASE";
/// Set in a process that [`rerun`] started.
const RERUN: &str = "GPUBRIDGE_TEST_RERUN";
/// Each process tunes afresh, and leaves the user's own cache alone.
const CACHE: &str = "GPUBRIDGE_CACHE_DIR";
/// Only a hang takes this long.
const DEADLINE: Duration = Duration::from_secs(180);

/// The `main` of a suite. It takes the usual test filters.
pub fn run(cases: Vec<Case>) -> ExitCode {
    let mut runs = PLATFORMS.into_iter().flat_map(|platform| {
        let suitable = cases
            .iter()
            .filter(move |case| case.only.is_none_or(|only| only == platform));
        suitable.map(move |case| {
            (
                format!("{platform}::{}", case.name),
                case.clone(),
                Target { platform },
            )
        })
    });
    if let Ok(wanted) = env::var(CHILD) {
        let (_, case, target) = runs
            .find(|(name, ..)| *name == wanted)
            .expect("the parent named a case");
        (case.body)(target).unwrap();
        return ExitCode::SUCCESS;
    }
    let cache = tempfile::tempdir().expect("a temporary folder");
    // SAFETY: there is no other thread yet.
    unsafe { env::set_var(CACHE, cache.path()) };
    let counts = PLATFORMS.map(|platform| (platform, Target { platform }.device_count()));
    let trials = runs.map(|(name, case, target)| {
        let (_, count) = counts
            .iter()
            .find(|(platform, _)| *platform == target.platform)
            .expect("listed");
        trial(name, case, target, count.clone())
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn trial(name: String, case: Case, target: Target, devices: gpubridge::Result<usize>) -> Trial {
    let required = env::var("GPUBRIDGE_REQUIRE").unwrap_or_default();
    let is_required =
        target.platform == "host" || required.split(',').any(|name| name == target.platform);
    let skip = match devices {
        Err(absence) if is_required => return Trial::test(name, || Err(absence.into())),
        Err(_) => Some("no device"),
        Ok(_) if case.computes && target.standin().is_some() => {
            Some("the stand-in computes nothing")
        }
        Ok(_) if case.needs_standin && target.standin().is_none() => Some("needs the stand-in"),
        Ok(count) if count < case.devices && target.platform != "host" => Some("too few devices"),
        Ok(_) => None,
    };
    if let Some(reason) = skip {
        return Trial::test(name, move || Err(reason.into()))
            .with_kind(reason)
            .with_ignored_flag(true);
    }
    Trial::test(name.clone(), move || {
        let outcome = if case.is_isolated {
            run_in_child(&name, &case)
        } else {
            (case.body)(target)
        };
        outcome.map_err(|error| Failed::from(format!("{error:?}")))
    })
}

fn run_in_child(name: &str, case: &Case) -> Outcome {
    let cache = tempfile::tempdir()?;
    let (status, output) = run_to_end(
        Command::new(env::current_exe()?)
            .env(CHILD, name)
            .env(CACHE, cache.path())
            .env("GPUBRIDGE_HOST_DEVICES", case.devices.to_string())
            .envs(case.variables.iter().copied()),
    )?;
    ensure!(status.success(), "{status}\n{output}");
    Ok(())
}

/// Runs the current isolated case again in a new process, and gives its status and output.
pub fn rerun(variables: &[(&str, &OsStr)]) -> anyhow::Result<(ExitStatus, String)> {
    ensure!(env::var_os(CHILD).is_some(), "the case is not isolated");
    run_to_end(
        Command::new(env::current_exe()?)
            .env(RERUN, "1")
            .envs(variables.iter().copied()),
    )
}

/// Whether [`rerun`] started this process.
pub fn is_rerun() -> bool {
    env::var_os(RERUN).is_some()
}

fn run_to_end(command: &mut Command) -> anyhow::Result<(ExitStatus, String)> {
    let mut log: File = tempfile::tempfile()?;
    let mut child = command
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?)
        .spawn()?;
    let status = child.wait_timeout(DEADLINE)?;
    if status.is_none() {
        child.kill()?;
        child.wait()?;
    }
    let mut output = String::new();
    log.rewind()?;
    log.read_to_string(&mut output)
        .context("reading the case's output")?;
    let Some(status) = status else {
        bail!("it hung\n{output}")
    };
    Ok((status, output))
}
