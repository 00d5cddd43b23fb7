//! Making a world, and who may be part of it.

use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use gpubridge::ErrorKind::{InvalidArgument, NotFound, OutOfMemory, PeerFailure};
use gpubridge::Placement;
use gpubridge::shmem::{Options, World};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, eventually, rerun_through};

use super::job::{HEAP_BYTES, Pe, in_layouts, on_pes, outlives_its_pes};

pub fn cases() -> Vec<Case> {
    if !outlives_its_pes() {
        return Vec::new();
    }
    let mut cases = vec![case!(impossible_worlds_are_refused).isolated()];
    cases.extend(in_layouts(&["3-processes"], [on_pes!(a_pe_never_arrives)]));
    cases.extend(in_layouts(
        &["2-threads"],
        [on_pes!(unequal_heaps_are_refused)],
    ));
    // Only root can start a process as another user, which then runs this case too.
    // SAFETY: it has no conditions.
    if unsafe { libc::geteuid() } == 0 || gpubridge_tests::is_rerun() {
        cases.push(case!(another_user_cannot_join).only("host").isolated());
    }
    cases
}

fn impossible_worlds_are_refused(target: Target) -> Outcome {
    let device = target.device()?;
    let init = |options| World::init_with(&device, options);
    assert_fails(
        init(Options::new().provider("mpi")),
        NotFound,
        &["`mpi`", "local"],
    );
    for bytes in [1 << 46, usize::MAX] {
        assert_fails(
            init(Options::new().heap_bytes(bytes)),
            OutOfMemory,
            &["heap_bytes"],
        );
    }
    assert_fails(Placement::new("job", 2, 2), InvalidArgument, &["no rank 2"]);
    let alone = init(Options::new().heap_bytes(0))?;
    assert_eq!((alone.rank(), alone.size()), (0, 1));
    Ok(alone.finalize()?)
}

fn a_pe_never_arrives(pe: &Pe) -> Outcome {
    pe.meet("started");
    if pe.rank != 1 {
        let options = pe.options().timeout(Duration::from_secs(1));
        assert_fails(
            World::init_with(&pe.device, options),
            PeerFailure,
            &["PE 1 of 3 did not arrive"],
        );
    }
    pe.meet("failed");
    pe.in_world(|world, stream| Ok(world.barrier(stream)?))
}

fn unequal_heaps_are_refused(pe: &Pe) -> Outcome {
    let options = pe.options().heap_bytes(HEAP_BYTES << pe.rank);
    let sizes = [HEAP_BYTES, 2 * HEAP_BYTES].map(|bytes| format!("heap of {bytes} bytes"));
    assert_fails(
        World::init_with(&pe.device, options),
        InvalidArgument,
        &[&sizes[0], &sizes[1]],
    );
    Ok(())
}

/// The name of the socket on which a PE of this very process is listening.
fn own_socket() -> Option<String> {
    let descriptors = fs::read_dir("/proc/self/fd").ok()?.flatten();
    let own: Vec<_> = descriptors
        .flat_map(|entry| fs::read_link(entry.path()))
        .collect();
    fs::read_to_string("/proc/net/unix")
        .ok()?
        .lines()
        .find_map(|line| {
            let [.., inode, name] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            let is_own = own.contains(&format!("socket:[{inode}]").into());
            let is_listening = line.contains(" 00010000 ");
            name.strip_prefix('@')
                .filter(|_| is_own && is_listening)
                .map(String::from)
        })
}

fn another_user_cannot_join(target: Target) -> Outcome {
    const NOBODY: u32 = 65534;
    let join = |job: &str, rank, timeout| {
        let options = Options::new().placement(Placement::new(job, rank, 2)?);
        World::init_with(&target.device()?, options.timeout(timeout))
    };
    if let (Ok(job), Ok(socket)) = (env::var("JOB"), env::var("SOCKET")) {
        assert_fails(
            join(&job, 1, Duration::from_millis(50)),
            PeerFailure,
            &["same user"],
        );
        // Knowing where the PE listens does not help: it hangs up without a word.
        let mut socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket)?)?;
        assert_eq!(socket.read(&mut [0])?, 0);
        return Ok(());
    }
    let (job, timeout) = (
        format!("root's {}", std::process::id()),
        Duration::from_secs(60),
    );
    thread::scope(|scope| {
        let first = scope.spawn(|| join(&job, 0, timeout)?.finalize());
        eventually(|| own_socket().is_some());
        let mut stranger = Command::new("/proc/self/exe");
        stranger.uid(NOBODY).gid(NOBODY).env("JOB", &job);
        let (status, output) = rerun_through(stranger.env("SOCKET", own_socket().unwrap()))?;
        join(&job, 1, timeout)?.finalize()?;
        assert!(status.success(), "{status}\n{output}");
        Ok(first.join().unwrap()?)
    })
}
