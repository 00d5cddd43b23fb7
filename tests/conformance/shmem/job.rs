//! Runs a case's body on every PE of a job.
//!
//! `GPUBRIDGE_TEST_PROVIDER` names the provider, `local` by default. If `GPUBRIDGE_TEST_LAUNCHER`
//! names a program that takes `-n PES PROGRAM`, such as scripts/oshrun-loopback, it starts the PEs.

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::ensure;
use gpubridge::shmem::{Options, World};
use gpubridge::{AsView, Buffer, Device, Element, Placement, Result, Stream};
use gpubridge_tests::{Case, Outcome, Target, eventually, is_rerun, read, rerun, rerun_through};

const LAYOUT: &str = "GPUBRIDGE_PES";
const LAUNCHER: &str = "GPUBRIDGE_TEST_LAUNCHER";
/// The job's folder, which is also its name.
const JOB: &str = "GPUBRIDGE_JOB";
const FINISHED: &str = "finished";
const DOOMED: &str = "doomed";

pub const HEAP_BYTES: usize = 16 << 20;

/// A layout is a count, `threads` or `processes`, and perhaps `immediate` streams or, on the host,
/// the GPU's `kernels`. `many` is more PEs than cores.
pub const EVERY_LAYOUT: &[&str] = &[
    "1-processes",
    "2-threads",
    "2-processes-immediate",
    "3-processes",
    "3-threads-kernels",
    "many-threads-immediate",
    "many-processes",
];
pub const A_FEW_LAYOUTS: &[&str] = &["2-threads-immediate", "3-processes", "2-threads-kernels"];

pub fn provider() -> String {
    env::var("GPUBRIDGE_TEST_PROVIDER").unwrap_or("local".into())
}

/// A [`Case`] that runs a function of a [`Pe`] on every PE.
macro_rules! on_pes {
    ($function:ident) => {
        gpubridge_tests::Case::new(module_path!(), stringify!($function), |target| {
            super::job::run(target, $function)
        })
    };
}
pub(super) use on_pes;

/// Each case in each of the layouts that suit the provider. All check what kernels compute.
pub fn in_layouts<const N: usize>(layouts: &[&'static str], cases: [Case; N]) -> Vec<Case> {
    let platform = match provider().as_str() {
        "openshmem" => Some("host"),
        "nvshmem" => Some("cuda"),
        "mori" => Some("rocm"),
        _ => None,
    };
    let mut all = Vec::new();
    for &layout in layouts {
        // A vendor's runtime has one PE a process, and launchers start processes.
        let is_local = platform.is_none() && env::var_os(LAUNCHER).is_none();
        let is_for_host = layout.starts_with("many") || layout.ends_with("kernels");
        if !is_local && (layout.contains("threads") || is_for_host) {
            continue;
        }
        let only = platform.or(is_for_host.then_some("host"));
        all.extend(cases.iter().map(|case| {
            let case = in_layout(layout, case.clone().computes());
            only.into_iter().fold(case, Case::only)
        }));
    }
    all
}

pub fn in_layout(layout: &'static str, case: Case) -> Case {
    case.env(LAYOUT, layout)
}

/// One PE of a job, before it has joined a world.
pub struct Pe {
    pub target: Target,
    pub device: Device,
    pub rank: usize,
    pub size: usize,
    pub next: usize,
    pub previous: usize,
    placement: Placement,
    folder: PathBuf,
}

impl Pe {
    pub fn options(&self) -> Options {
        Options::new()
            .provider(&provider())
            .placement(self.placement.clone())
            .heap_bytes(HEAP_BYTES)
    }

    /// A name that no other job has.
    pub fn job(&self) -> &str {
        self.folder
            .to_str()
            .expect("it came from a variable that is text")
    }

    /// A stream of the layout's kind.
    pub fn stream(&self) -> Result<Stream> {
        match layout().ends_with("immediate") {
            true => self.device.immediate_stream(),
            false => self.device.stream(),
        }
    }

    /// Joins a world, runs `body`, and finalises.
    pub fn in_world(&self, body: impl FnOnce(&World, &Stream) -> Outcome) -> Outcome {
        let world = World::init_with(&self.device, self.options())?;
        assert_eq!((world.rank(), world.size()), (self.rank, self.size));
        body(&world, &self.stream()?)?;
        Ok(world.finalize()?)
    }

    /// Joins a world that is going to fail.
    pub fn join(&self, timeout: Duration) -> Result<(World, Stream)> {
        // So that a short deadline is not spent on a process that is slow to start.
        self.meet("ready to join");
        let world = World::init_with(&self.device, self.options().timeout(timeout))?;
        Ok((world, self.stream()?))
    }

    /// Tells the other PEs something, without the library's help.
    pub fn post(&self, news: &str) {
        fs::write(note(&self.folder, news, self.rank), "").expect("the job's folder is there");
    }

    pub fn await_post(&self, news: &str, rank: usize) {
        eventually(|| note(&self.folder, news, rank).exists());
    }

    /// Waits until every PE has posted this.
    pub fn meet(&self, news: &str) {
        self.post(news);
        (0..self.size).for_each(|rank| self.await_post(news, rank));
    }

    /// `kill -9`, which the job then expects.
    pub fn die(&self) -> ! {
        self.post(DOOMED);
        // SAFETY: it has no conditions.
        unsafe { libc::raise(libc::SIGKILL) };
        unreachable!("the signal cannot be caught")
    }
}

/// A symmetric buffer that holds `data`.
pub fn symmetric<T: Element>(world: &World, stream: &Stream, data: &[T]) -> Result<Buffer<T>> {
    let mut buffer = world.zeros(data.len())?;
    stream.upload_into(data, &mut buffer)?;
    Ok(buffer)
}

/// Compares without printing megabytes.
#[track_caller]
pub fn assert_holds<T: Element + PartialEq + std::fmt::Debug>(
    stream: &Stream,
    buffer: &impl AsView<Element = T>,
    expected: &[T],
) {
    let found = read(stream, buffer).unwrap();
    assert_eq!(found.len(), expected.len());
    if let Some(i) = (0..found.len()).find(|&i| found[i] != expected[i]) {
        let (len, found, expected) = (found.len(), found[i], expected[i]);
        panic!("element {i} of {len} is {found:?}, not {expected:?}");
    }
}

fn layout() -> String {
    env::var(LAYOUT).expect("the case has a layout")
}

fn note(folder: &Path, news: &str, rank: usize) -> PathBuf {
    folder.join(format!("{news} {rank}"))
}

fn be_pe(target: Target, placement: Placement, body: fn(&Pe) -> Outcome) -> Outcome {
    let (rank, size) = (placement.rank(), placement.size());
    // A GPU each, as far as they go. The stand-in's tests want them on one.
    let devices = gpubridge::Platform::named(target.platform)?
        .devices()?
        .len();
    let devices = target.standin().map_or(devices, |_| 1);
    let pe = Pe {
        target,
        device: target.device_at((rank % devices) as u32)?,
        rank,
        size,
        next: (rank + 1) % size,
        previous: (rank + size - 1) % size,
        placement,
        folder: env::var(JOB)?.into(),
    };
    body(&pe)?;
    pe.post(FINISHED);
    Ok(())
}

pub fn run(target: Target, body: fn(&Pe) -> Outcome) -> Outcome {
    let layout = layout();
    let size = match layout.split('-').next().and_then(|n| n.parse().ok()) {
        Some(size) => size,
        None => (thread::available_parallelism()?.get() + 3).min(100),
    };
    if !is_rerun() {
        return start(&layout, size);
    }
    if layout.contains("processes") {
        return be_pe(target, Placement::from_env()?, body);
    }
    let job = env::var(JOB)?;
    on_threads(size, |rank| {
        be_pe(target, Placement::new(&job, rank, size)?, body)
    })
}

fn on_threads(count: usize, body: impl Fn(usize) -> Outcome + Sync) -> Outcome {
    let body = &body;
    let failures: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|i| scope.spawn(move || body(i))).collect();
        let outcomes = threads.into_iter().map(|thread| thread.join().unwrap());
        outcomes.filter_map(Result::err).collect()
    });
    ensure!(failures.is_empty(), "{failures:#?}");
    Ok(())
}

fn start(layout: &str, size: usize) -> Outcome {
    let folder = tempfile::tempdir()?;
    let has_posted = |news, rank| note(folder.path(), news, rank).exists();
    let mut variables = vec![(JOB, folder.path().as_os_str())];
    if layout.ends_with("kernels") {
        variables.push(("GPUBRIDGE_HOST_KERNELS", "1".as_ref()));
    }
    let count = size.to_string();
    if layout.contains("threads") {
        // What docs/shmem.md asks of PEs that share a CUDA context.
        variables.push(("CUDA_MODULE_LOADING", "EAGER".as_ref()));
        variables.push(("CUDA_DEVICE_MAX_CONNECTIONS", "32".as_ref()));
        let (status, output) = rerun(&variables)?;
        ensure!(status.success(), "{status}\n{output}");
    } else if let Some(launcher) = env::var_os(LAUNCHER) {
        let mut command = Command::new(launcher);
        command.args(["-n", &count]).arg(env::current_exe()?);
        let (status, output) = rerun_through(command.envs(variables))?;
        ensure!(status.success(), "{status}\n{output}");
    } else {
        on_threads(size, |rank| {
            let number = rank.to_string();
            let place = [("GPUBRIDGE_RANK", &number), ("GPUBRIDGE_SIZE", &count)];
            let place = place.map(|(name, value)| (name, OsStr::new(value)));
            let (status, output) = rerun(&[&variables, &place[..]].concat())?;
            let was_killed = has_posted(DOOMED, rank) && status.signal() == Some(libc::SIGKILL);
            ensure!(
                status.success() || was_killed,
                "PE {rank}: {status}\n{output}"
            );
            Ok(())
        })?;
    }
    for rank in 0..size {
        let is_done = has_posted(FINISHED, rank) || has_posted(DOOMED, rank);
        ensure!(is_done, "PE {rank} of {size} never finished");
    }
    Ok(())
}

/// Whether a job goes on when one of its PEs is killed or fails to come. Launchers end the rest.
pub fn outlives_its_pes() -> bool {
    provider() == "local" && env::var_os(LAUNCHER).is_none()
}
