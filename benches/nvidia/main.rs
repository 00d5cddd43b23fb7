//! Times NCCL and NVSHMEM through gpubridge, beside their own C APIs, from 8 bytes to 64 MiB.
//!
//! It starts a process for each GPU, unless a launcher has. Rank 0 reports.

mod nccl;
mod nvshmem;
mod timing;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use gpubridge::{Device, Placement, Platform};
use gpubridge_standin::Standin;

use timing::Timer;

#[derive(Clone, Copy, ValueEnum)]
enum Runtime {
    Nccl,
    Nvshmem,
}

#[derive(Parser)]
#[command(about = "Times NCCL and NVSHMEM through gpubridge, beside their own C APIs")]
struct Arguments {
    /// Both, if none is named.
    runtimes: Vec<Runtime>,
    /// Processes to start; one for each GPU by default. Only NVSHMEM's can share a GPU.
    #[arg(short = 'n')]
    processes: Option<usize>,
    /// Runs each once, and times nothing.
    #[arg(long)]
    check: bool,
    /// Also writes the rows to this file.
    #[arg(long)]
    json: Option<PathBuf>,
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    let (placement, gpus) = (Placement::from_env()?, Platform::named("cuda")?.devices()?);
    // The stand-in models one process, and its figures would mean nothing.
    let is_standin = Standin::get().is_some();
    let size = arguments.processes.unwrap_or(gpus.len());
    if placement.size() == 1 && size > 1 && !is_standin {
        return start(size);
    }
    let ordinal = placement.local_rank() % gpus.len();
    let device = Device::open(&format!("cuda:{ordinal}"))?;
    // The C APIs work on the current device.
    let _current = cudarc::driver::CudaContext::new(ordinal)?;
    let mut timer = Timer::new(&device, placement.rank(), arguments.check || is_standin)?;
    if arguments.runtimes.is_empty() {
        arguments.runtimes = vec![Runtime::Nccl, Runtime::Nvshmem];
    }
    for runtime in arguments.runtimes {
        match runtime {
            Runtime::Nccl => nccl::run(&device, &mut timer)?,
            Runtime::Nvshmem => nvshmem::run(&device, &mut timer)?,
        }
    }
    if let Some(file) = arguments.json.filter(|_| placement.rank() == 0) {
        fs::write(file, serde_json::to_vec_pretty(&timer.rows)?)?;
    }
    Ok(())
}

fn start(size: usize) -> Result<()> {
    let start_one = |rank: usize| {
        Command::new(env::current_exe()?)
            .args(env::args_os().skip(1))
            .env("GPUBRIDGE_RANK", rank.to_string())
            .env("GPUBRIDGE_SIZE", size.to_string())
            .env("NCCL_SOCKET_IFNAME", "lo")
            .env("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "lo")
            .spawn()
    };
    let children: Vec<_> = (0..size).map(start_one).collect();
    let statuses: Vec<_> = children.into_iter().map(|child| child?.wait()).collect();
    for (rank, status) in statuses.into_iter().enumerate() {
        ensure!(status?.success(), "rank {rank} failed");
    }
    Ok(())
}

/// The copy of a vendor's library that gpubridge uses.
fn open(device: &Device, name: &str) -> Result<&'static libloading::Library> {
    let mut libraries = device.platform().libraries().into_iter();
    let (path, _) = libraries
        .find(|it| it.name == name)
        .context("it is not built in")?
        .status?;
    // SAFETY: it is loaded already.
    let library = unsafe { libloading::Library::new(path) }?;
    Ok(Box::leak(Box::new(library)))
}
