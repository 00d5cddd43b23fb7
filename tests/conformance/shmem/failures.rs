//! PEs that disagree, stall, leave or die.

use std::fs;
use std::time::Duration;

use gpubridge::ErrorKind::PeerFailure;
use gpubridge::shmem::{Reduction, Until, Update, World};
use gpubridge::{Result, Stream};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, eventually, read};

use super::job::{
    A_FEW_LAYOUTS, Pe, assert_holds, in_layouts, on_pes, outlives_its_pes, symmetric,
};

/// A case that waited for this would count as a hang, so the error must come from elsewhere.
const NEVER: Duration = Duration::from_secs(3600);
/// Enough to join in, on a busy machine.
const SOON: Duration = Duration::from_secs(3);

pub fn cases() -> Vec<Case> {
    let cases = [
        on_pes!(mismatched_collectives_fail_on_every_pe),
        on_pes!(a_missed_signal_fails_all_that_follows),
        on_pes!(a_kernel_names_a_rank_out_of_range),
    ];
    let mut cases = in_layouts(A_FEW_LAYOUTS, cases);
    cases.push(case!(a_late_pe_does_not_trust_one_that_gave_up).only("host"));
    if outlives_its_pes() {
        cases.extend(in_layouts(
            A_FEW_LAYOUTS,
            [
                on_pes!(a_pe_leaves_early),
                on_pes!(failed_work_is_kept_out_of_a_new_world),
            ],
        ));
        cases.extend(in_layouts(&["3-processes"], [on_pes!(a_pe_stalls)]));
        let exits = [on_pes!(a_process_ends_while_it_waits).queues_ahead()];
        cases.extend(in_layouts(&["1-processes", "2-threads-kernels"], exits));
        cases.extend(in_layouts(
            &["3-processes", "2-processes-immediate"],
            [on_pes!(a_pe_is_killed)],
        ));
    }
    cases
}

/// An immediate stream reports a failure at once, and any other when it is waited for.
#[track_caller]
fn assert_gives_up(queued: Result<()>, stream: &Stream, words: &[&str]) {
    assert_fails(
        queued.and_then(|()| stream.synchronize()),
        PeerFailure,
        words,
    );
}

fn mismatched_collectives_fail_on_every_pe(pe: &Pe) -> Outcome {
    let (world, stream) = pe.join(NEVER)?;
    let mut data = world.zeros::<f32>(16)?;
    let len = if pe.rank == 1 { 16 } else { 8 };
    let queued = world.all_reduce(&stream, &mut data.slice_mut(..len)?, Reduction::Sum);
    assert_gives_up(queued, &stream, &["another collective"]);
    assert_fails(world.zeros::<f32>(1), PeerFailure, &["another collective"]);
    assert_fails(world.finalize(), PeerFailure, &[]);
    pe.meet("failed");
    Ok(())
}

/// PE 0 goes on to send what it computed from data that never came. No PE may take that for real.
fn a_missed_signal_fails_all_that_follows(pe: &Pe) -> Outcome {
    let (world, stream) = pe.join(NEVER)?;
    let (inbox, signals) = (world.zeros::<u8>(8)?, world.signals(1)?);
    let signal = signals.at(0)?;
    pe.meet("allocated");
    if pe.rank == 0 {
        // In a graph, all is queued before anything fails.
        let (graph, derived) = pe.device.capture(|stream| {
            world.wait_timeout(stream, signal, Until::Equal(1), Duration::from_millis(10))?;
            let derived = stream.duplicate(&inbox)?;
            // SAFETY: PE 1 waits for the signal, and touches its inbox only then.
            unsafe { world.put_signal(stream, &derived, &inbox, signal, Update::Set(1), 1) }?;
            Ok(derived)
        })?;
        stream.replay(&graph)?;
        let follower = pe.device.stream()?;
        assert_gives_up(
            follower.wait_for(&stream.record()?),
            &follower,
            &["deadline"],
        );
        assert_fails(read(&pe.stream()?, &derived), PeerFailure, &["deadline"]);
    } else {
        let queued = world.wait(&stream, signal, Until::Equal(1));
        assert_gives_up(queued, &stream, &["given up"]);
    }
    pe.meet("failed");
    Ok(())
}

/// What it read from that PE may have been overwritten.
fn a_late_pe_does_not_trust_one_that_gave_up(target: Target) -> Outcome {
    // As `gpubridge_shmem_status` has them.
    const PE_1_TIMED_OUT: u64 = 2 | 1 << 32;
    const PE_0_IS_GONE: u64 = 3;
    let (op, mut failures) = (target.device()?.op("shmem.arrive_late")?, [0u64; 2]);
    target.stream()?.call(&op, (&mut failures,))?;
    assert_eq!(failures, [PE_1_TIMED_OUT, PE_0_IS_GONE]);
    Ok(())
}

fn a_kernel_names_a_rank_out_of_range(pe: &Pe) -> Outcome {
    let (world, stream) = pe.join(NEVER)?;
    let (mut inbox, arrived) = (world.zeros::<u32>(40)?, world.signals(1)?);
    let (data, ring) = (stream.zeros::<u32>(40)?, pe.device.op("linked.ring")?);
    let to = [pe.size as i32, -1, i32::MIN][pe.rank];
    pe.meet("allocated");
    let queued = stream.call(&ring, (&mut inbox, &data, &arrived, to, 1u64));
    assert_gives_up(queued.map(drop), &stream, &[&format!("named PE {to}")]);
    assert_holds(&pe.stream()?, &data, &[0; 40]);
    pe.meet("failed");
    Ok(())
}

fn a_pe_stalls(pe: &Pe) -> Outcome {
    let (world, stream) = pe.join(SOON)?;
    if pe.rank != 0 {
        assert_gives_up(world.barrier(&stream), &stream, &["PE 0 did not reach"]);
    }
    pe.meet("failed");
    Ok(())
}

fn a_process_ends_while_it_waits(pe: &Pe) -> Outcome {
    let (world, stream) = pe.join(NEVER)?;
    let signals = world.signals(1)?;
    pe.meet("allocated");
    world.wait(&stream, signals.at(0)?, Until::Equal(1))?;
    assert!(!stream.record()?.is_complete()?);
    Ok(())
}

fn a_pe_leaves_early(pe: &Pe) -> Outcome {
    let (world, stream) = pe.join(NEVER)?;
    if pe.rank == 0 {
        drop(world);
    } else {
        assert_gives_up(world.barrier(&stream), &stream, &["PE 0 has left"]);
    }
    pe.meet("failed");
    Ok(())
}

fn failed_work_is_kept_out_of_a_new_world(pe: &Pe) -> Outcome {
    let (failed, old_stream) = pe.join(NEVER)?;
    let signals = failed.signals(1)?;
    pe.meet("allocated");
    let queued = failed.wait_timeout(&old_stream, signals.at(0)?, Until::Equal(1), Duration::ZERO);
    assert_gives_up(queued, &old_stream, &[]);
    pe.meet("failed");
    pe.in_world(|world, stream| {
        let mut data = symmetric(world, stream, &[1u32])?;
        assert_fails(
            world.all_reduce(&old_stream, &mut data, Reduction::Sum),
            PeerFailure,
            &[],
        );
        world.all_reduce(stream, &mut data, Reduction::Sum)?;
        assert_holds(stream, &data, &[pe.size as u32]);
        Ok(())
    })
}

fn holds_traces_of_a_world() -> bool {
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
    let files: Vec<_> = descriptors
        .flat_map(|entry| fs::read_link(entry.path()))
        .collect();
    let everything = format!(
        "{files:?}{}",
        fs::read_to_string("/proc/self/maps").unwrap()
    );
    everything.contains("gpubridge-heap")
}

fn a_pe_is_killed(pe: &Pe) -> Outcome {
    let (world, stream) = pe.join(NEVER)?;
    let mut data = world.zeros::<f32>(1000)?;
    let mut derived = stream.zeros::<f32>(1000)?;
    if pe.target.is_host() {
        // The heaps have no names, in /dev/shm or anywhere, and so go with the last process.
        let maps = fs::read_to_string("/proc/self/maps")?;
        assert_eq!(
            maps.matches("/memfd:gpubridge-heap (deleted)").count(),
            pe.size
        );
        assert!(!maps.contains("/dev/shm"));
    }
    stream.synchronize()?;
    pe.meet("allocated");
    if pe.rank == pe.size - 1 {
        pe.die();
    }
    let queued = world.all_reduce(&stream, &mut data, Reduction::Sum);
    stream.copy(&data, &mut derived)?;
    let death = format!("PE {} has died", pe.size - 1);
    assert_gives_up(queued, &stream, &[&death]);
    assert_fails(read(&pe.stream()?, &derived), PeerFailure, &[&death]);
    pe.post("failed");
    (0..pe.size - 1).for_each(|rank| pe.await_post("failed", rank));
    drop((world, data, derived));
    eventually(|| !holds_traces_of_a_world());

    let survivors = gpubridge::Placement::new(pe.job(), pe.rank, pe.size - 1)?;
    let world = World::init_with(&pe.device, pe.options().placement(survivors))?;
    let stream = pe.stream()?;
    let mut data = symmetric(&world, &stream, &[1u32])?;
    world.all_reduce(&stream, &mut data, Reduction::Sum)?;
    assert_holds(&stream, &data, &[pe.size as u32 - 1]);
    drop(data);
    Ok(world.finalize()?)
}
