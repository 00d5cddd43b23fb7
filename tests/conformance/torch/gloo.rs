//! What is Gloo's own. nccl/results.rs has the cases that the two share.

use std::ffi::OsStr;
use std::sync::Barrier;

use gpubridge::ErrorKind::{InvalidArgument, PeerFailure, Unsupported};
use gpubridge::collectives::Reduction::{Max, Min, Sum};
use gpubridge::collectives::{Communicator, Options};
use gpubridge::{Device, Placement, Stream};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, is_rerun, read, rerun};

use crate::nccl::{SHORT, join, on_ranks, options};

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(unsigned_integers_compare_on_immediate_streams).devices(3),
        case!(a_late_rank_is_an_error).devices(2),
        case!(a_late_rank_is_an_error_on_an_immediate_stream).devices(2),
        case!(ranks_that_disagree_are_an_error).devices(2),
        case!(a_killed_process_is_an_error).isolated(),
        case!(a_wrong_id_is_refused).isolated(),
    ];
    cases.map(|case| case.only("host")).into()
}

fn unsigned_integers_compare_on_immediate_streams(target: Target) -> Outcome {
    on_ranks(target, 3, |rank, device| {
        let (ranks, _) = join(&device, options(rank, 3))?;
        let stream = device.immediate_stream()?;
        for (reduction, expected) in [(Min, 1), (Max, u64::MAX), (Sum, 1 << 63)] {
            let mut data = stream.upload(&[[1, 1 << 63, u64::MAX][rank]])?;
            ranks.all_reduce(&stream, &mut data, reduction)?;
            assert_eq!(read(&stream, &data)?, [expected]);
        }
        let narrow = ranks.all_reduce(&stream, &mut stream.zeros::<i16>(1)?, Sum);
        assert_fails(narrow, Unsupported, &["16-bit"]);
        Ok(ranks.finalize()?)
    })
}

fn sum(ranks: &Communicator, stream: &Stream, len: usize) -> gpubridge::Result<Vec<f32>> {
    let mut data = stream.full(len, 1.0)?;
    ranks.all_reduce(stream, &mut data, Sum)?;
    read(stream, &data)
}

fn a_late_rank_is_an_error(target: Target) -> Outcome {
    be_late(target, Device::stream)
}

fn a_late_rank_is_an_error_on_an_immediate_stream(target: Target) -> Outcome {
    be_late(target, Device::immediate_stream)
}

fn be_late(target: Target, stream: fn(&Device) -> gpubridge::Result<Stream>) -> Outcome {
    let has_failed = Barrier::new(2);
    on_ranks(target, 2, |rank, device| {
        let (ranks, _) = join(&device, options(rank, 2).timeout(6 * SHORT))?;
        let stream = stream(&device)?;
        let early = (rank == 0).then(|| sum(&ranks, &stream, 1));
        has_failed.wait();
        match early {
            Some(result) => assert_fails(result, PeerFailure, &["within"]),
            None => assert_fails(sum(&ranks, &stream, 1), PeerFailure, &[]),
        };
        drop(ranks);
        let (ranks, stream) = join(&device, options(rank, 2))?;
        assert_eq!(sum(&ranks, &stream, 1)?, [2.0]);
        Ok(ranks.finalize()?)
    })
}

fn ranks_that_disagree_are_an_error(target: Target) -> Outcome {
    on_ranks(target, 2, |rank, device| {
        let (ranks, stream) = join(&device, options(rank, 2))?;
        assert_fails(sum(&ranks, &stream, 1 + 1000 * rank), PeerFailure, &[]);
        Ok(())
    })
}

fn a_killed_process_is_an_error(target: Target) -> Outcome {
    const JOB: &str = "GPUBRIDGE_TEST_JOB";
    let job = std::env::var(JOB).unwrap_or(format!("gloo of {}", std::process::id()));
    let placement = Placement::new(&job, is_rerun().into(), 2)?;
    let join_and_sum = || -> anyhow::Result<_> {
        let (ranks, stream) = join(&target.device()?, Options::new().placement(placement))?;
        assert_eq!(sum(&ranks, &stream, 1)?, [2.0]);
        Ok((ranks, stream))
    };
    if is_rerun() {
        let (ranks, stream) = join_and_sum()?;
        // Once this is done, the other rank has read its first sum.
        sum(&ranks, &stream, 1)?;
        // SAFETY: it ends this process alone.
        unsafe { libc::raise(libc::SIGKILL) };
        unreachable!("the process was killed");
    }
    std::thread::scope(|scope| {
        let other = scope.spawn(|| rerun(&[(JOB, OsStr::new(&job))]));
        let (ranks, stream) = join_and_sum()?;
        let after = sum(&ranks, &stream, 1).and_then(|_| sum(&ranks, &stream, 1));
        assert_fails(after, PeerFailure, &["rank"]);
        let (status, output) = other.join().unwrap()?;
        assert_eq!(status.code(), None, "{output}");
        Ok(())
    })
}

fn a_wrong_id_is_refused(target: Target) -> Outcome {
    let (device, folder) = (target.device()?, tempfile::tempdir()?);
    assert_eq!(Communicator::providers(&device), ["gloo"]);
    let id = folder.path().as_os_str().as_encoded_bytes();
    assert_fails(
        join(&device, options(0, 1).id(id)),
        InvalidArgument,
        &["make_id"],
    );
    let cut_short = [id, b"\0/gpubridge-gloo-1"].concat();
    let joined = join(&device, options(0, 1).id(&cut_short));
    assert_fails(joined, InvalidArgument, &["make_id"]);
    assert!(folder.path().exists());
    Ok(())
}
