//! Ranks that are late or lost, and errors of the library.

use std::ffi::OsStr;
use std::sync::Barrier;

use gpubridge::ErrorKind::{InvalidArgument, PeerFailure, Vendor};
use gpubridge::collectives::Reduction::Sum;
use gpubridge::collectives::{Communicator, Options};
use gpubridge_standin::Scope;
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, eventually};
use gpubridge_tests::{is_rerun, read, rerun};

use super::{SHORT, join, on_ranks, options};

pub fn cases() -> Vec<Case> {
    let real = |case: Case| case.only("cuda").env("NCCL_SOCKET_IFNAME", "lo");
    vec![
        real(case!(two_ranks_on_one_gpu_are_refused)),
        real(case!(a_rank_that_never_calls_is_an_error).devices(2)),
        case!(a_rank_on_another_machine_that_never_joins_is_an_error).standin(),
        case!(a_stuck_collective_fails_all_that_came_of_it).standin(),
        case!(a_stuck_replay_is_aborted_after_the_communicator_is_dropped).standin(),
        case!(the_others_do_not_trust_a_rank_that_gave_up).standin(),
        case!(an_error_in_the_background_aborts).standin(),
        case!(an_error_in_a_group_ends_the_group).standin(),
    ]
}

const REMOTE_ERROR: i32 = 6;

fn await_aborts(target: Target, count: u64) {
    let standin = target.standin().unwrap();
    eventually(|| standin.calls(Scope::Process).of("ncclCommAbort") == count);
}

fn two_ranks_on_one_gpu_are_refused(target: Target) -> Outcome {
    let device = target.device()?;
    let errors = std::thread::scope(|scope| {
        let device = &device;
        let join = |rank| scope.spawn(move || Communicator::init_with(device, options(rank, 2)));
        [0, 1].map(join).map(|it| it.join().unwrap().unwrap_err())
    });
    // The other may only have heard that this one gave up.
    let says_why =
        |it: &gpubridge::Error| it.kind() == Vendor && it.message().contains("Duplicate");
    assert!(errors.iter().any(says_why), "{errors:?}");
    Ok(())
}

fn a_rank_that_never_calls_is_an_error(target: Target) -> Outcome {
    let has_failed = Barrier::new(2);
    // The real library takes seconds to start.
    let timeout = target.standin().map_or(40 * SHORT, |_| SHORT);
    on_ranks(target, 2, |rank, device| {
        let (ranks, stream) = join(&device, options(rank, 2).timeout(timeout))?;
        let mut data = stream.upload(&[1.0f32])?;
        let mut reduce = || {
            ranks.all_reduce(&stream, &mut data, Sum)?;
            read(&stream, &data)
        };
        let early = (rank == 0).then(&mut reduce);
        has_failed.wait();
        match early {
            Some(result) => assert_fails(result, PeerFailure, &["within"]),
            None => assert_fails(reduce(), PeerFailure, &["rank 0 has given up"]),
        };
        let fresh = device.stream()?;
        assert_eq!(read(&fresh, &fresh.upload(&[7u8])?)?, [7]);
        Ok(())
    })
}

fn a_rank_on_another_machine_that_never_joins_is_an_error(target: Target) -> Outcome {
    if !is_rerun() {
        let place = [
            ("RANK", "0"),
            ("WORLD_SIZE", "2"),
            ("LOCAL_WORLD_SIZE", "1"),
        ];
        let (status, output) = rerun(&place.map(|(name, value)| (name, OsStr::new(value))))?;
        assert!(status.success(), "{output}");
        return Ok(());
    }
    let (device, options) = (target.device()?, Options::new().timeout(SHORT));
    let without_id = Communicator::init(&device);
    assert_fails(without_id, InvalidArgument, &["NCCL_COMM_ID"]);
    let id = Communicator::make_id(&device, &options)?;
    let alone = Communicator::init_with(&device, options.id(&id));
    assert_fails(alone, PeerFailure, &["did not answer within 500ms"]);
    await_aborts(target, 1);
    Ok(())
}

fn a_stuck_collective_fails_all_that_came_of_it(target: Target) -> Outcome {
    let device = target.device()?;
    let (ranks, stream) = join(&device, options(0, 1).timeout(SHORT))?;
    let (mut data, other) = (stream.zeros::<f32>(1)?, device.stream()?);
    let gate = target.gate(&stream)?;
    ranks.all_reduce(&stream, &mut data, Sum)?;
    let derived = other.duplicate(&data)?;
    let download = other.download(&derived)?;
    await_aborts(target, 1);
    gate.open();
    assert_fails(download.wait(), PeerFailure, &["did not finish within"]);
    let later = ranks.all_reduce(&stream, &mut data, Sum);
    assert_fails(later, PeerFailure, &["did not finish within"]);
    assert_fails(ranks.finalize(), PeerFailure, &[]);

    let (ranks, stream) = join(&device, options(0, 1))?;
    let mut data = stream.upload(&[2.0f32])?;
    ranks.all_reduce(&stream, &mut data, Sum)?;
    assert_eq!(read(&stream, &data)?, [2.0]);
    Ok(ranks.finalize()?)
}

fn a_stuck_replay_is_aborted_after_the_communicator_is_dropped(target: Target) -> Outcome {
    let device = target.device()?;
    let (ranks, stream) = join(&device, options(0, 1).timeout(SHORT))?;
    let mut data = stream.zeros::<f32>(1)?;
    let (graph, ()) = device.capture(|stream| ranks.all_reduce(stream, &mut data, Sum))?;
    let gate = target.gate(&stream)?;
    stream.replay(&graph)?;
    drop((ranks, graph));
    await_aborts(target, 1);
    gate.open();
    assert_fails(read(&stream, &data), PeerFailure, &["did not finish"]);
    Ok(())
}

/// An aborted kernel lets its neighbours' kernels finish, with garbage.
fn the_others_do_not_trust_a_rank_that_gave_up(target: Target) -> Outcome {
    let has_aborted = Barrier::new(2);
    on_ranks(target, 2, |rank, device| {
        let timeout = if rank == 0 { SHORT } else { 1000 * SHORT };
        let (ranks, stream) = join(&device, options(rank, 2).timeout(timeout))?;
        let mut data = stream.zeros::<f32>(1)?;
        let gate = (rank == 0).then(|| target.gate(&stream)).transpose()?;
        ranks.all_reduce(&stream, &mut data, Sum)?;
        if let Some(gate) = gate {
            let standin = target.standin().unwrap();
            eventually(|| standin.calls(Scope::Process).of("ncclCommAbort") > 0);
            gate.open();
        }
        has_aborted.wait();
        let cause = ["did not finish", "rank 0 has given up"][rank];
        assert_fails(read(&stream, &data), PeerFailure, &[cause]);
        Ok(())
    })
}

fn an_error_in_the_background_aborts(target: Target) -> Outcome {
    let (ranks, stream) = join(&target.device()?, options(0, 1))?;
    let mut data = stream.zeros::<f32>(1)?;
    ranks.all_reduce(&stream, &mut data, Sum)?;
    let standin = target.standin().unwrap();
    standin.fail_next(Scope::Process, "ncclCommGetAsyncError", REMOTE_ERROR);
    await_aborts(target, 1);
    let error = assert_fails(read(&stream, &data), PeerFailure, &["remote error"]);
    assert_eq!(error.vendor_code(), Some(REMOTE_ERROR));
    Ok(())
}

fn an_error_in_a_group_ends_the_group(target: Target) -> Outcome {
    let (ranks, stream) = join(&target.device()?, options(0, 1))?;
    let (from, mut to) = (stream.zeros::<f32>(1)?, stream.zeros::<f32>(1)?);
    let standin = target.standin().unwrap();
    standin.fail_next(Scope::Thread, "ncclRecv", 1);
    let failed = ranks.all_to_all(&stream, &from, &mut to);
    assert_fails(failed, Vendor, &["ncclRecv"]);
    let calls = standin.calls(Scope::Process);
    assert_eq!(
        ["ncclGroupEnd", "ncclCommAbort"].map(|it| calls.of(it)),
        [1, 1]
    );
    Ok(())
}
