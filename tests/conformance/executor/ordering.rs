//! Work that shares memory is ordered, across streams and with the host.

use std::sync::Arc;
use std::thread;

use gpubridge_tests::{Case, Outcome, Target, case, read};

pub fn cases() -> Vec<Case> {
    vec![
        case!(reads_and_writes_wait_for_a_write).isolated(),
        case!(a_write_waits_for_every_reader).isolated(),
        case!(readers_do_not_wait_for_each_other).isolated(),
        case!(the_host_waits_for_pinned_memory).isolated(),
        case!(threads_share_the_halves_of_a_buffer),
        case!(weights_outlive_many_streams),
    ]
}

fn reads_and_writes_wait_for_a_write(target: Target) -> Outcome {
    let [first, reader, writer] = [target.stream()?, target.stream()?, target.stream()?];
    let mut buffer = first.zeros::<u32>(2)?;
    let gate = target.gate(&first)?;
    first.fill(&mut buffer, 1)?;
    let seen = reader.download(&buffer)?;
    writer.upload_into(&[2], &mut buffer.slice_mut(1..)?)?;
    let last = writer.download(&buffer)?;
    target.stream()?.synchronize()?;
    gate.assert_while_shut(!seen.is_ready() && !last.is_ready());
    gate.open();
    assert_eq!((last.wait()?, seen.wait()?), (vec![1, 2], vec![1, 1]));
    Ok(())
}

fn a_write_waits_for_every_reader(target: Target) -> Outcome {
    let writer = target.stream()?;
    let mut buffer = writer.full(2, 1u32)?;
    let (mut gates, mut copies) = (Vec::new(), Vec::new());
    // More than a stream remembers having waited for.
    for _ in 0..20 {
        let reader = target.stream()?;
        gates.push(target.gate(&reader)?);
        copies.push(reader.duplicate(&buffer)?);
    }
    writer.fill(&mut buffer, 2)?;
    let written = writer.record()?;
    while let Some(gate) = gates.pop() {
        gate.assert_while_shut(!written.is_complete()? && !written.is_complete()?);
    }
    written.wait()?;
    for copy in copies {
        assert_eq!(read(&writer, &copy)?, [1, 1]);
    }
    Ok(())
}

fn readers_do_not_wait_for_each_other(target: Target) -> Outcome {
    let (stalled, other) = (target.stream()?, target.stream()?);
    let buffer = other.full(2, 1u32)?;
    let gate = target.gate(&stalled)?;
    let late = stalled.download(&buffer)?;
    assert_eq!(read(&other, &buffer)?, [1, 1]);
    gate.open();
    assert_eq!(late.wait()?, [1, 1]);
    Ok(())
}

fn the_host_waits_for_pinned_memory(target: Target) -> Outcome {
    let stream = target.stream()?;
    let mut pinned = target.device()?.pinned::<u32>(2)?;
    pinned.as_mut_slice()?.fill(1);
    let gate = target.gate(&stream)?;
    let copy = stream.duplicate(&pinned)?;
    assert_eq!(pinned.as_slice()?, [1, 1]);
    let idle = pinned.idle();
    gate.assert_while_shut(!idle.is_ready());
    let writer = thread::spawn(move || pinned.as_mut_slice().map(|slice| slice.fill(2)));
    target.stream()?.callback(|| ())?.wait()?;
    gate.assert_while_shut(!writer.is_finished());
    gate.open();
    writer.join().unwrap().and(idle.wait())?;
    assert_eq!(read(&stream, &copy)?, [1, 1]);
    Ok(())
}

fn threads_share_the_halves_of_a_buffer(target: Target) -> Outcome {
    let stream = target.stream()?;
    let mut buffer = stream.zeros::<u32>(2)?;
    let halves = buffer.split_at_mut(1)?;
    thread::scope(|scope| {
        for (mut half, step) in [(halves.0, 1), (halves.1, 2)] {
            scope.spawn(move || {
                let own = target.stream().unwrap();
                for round in 1..=300 {
                    own.fill(&mut half, round * step).unwrap();
                    assert_eq!(read(&own, &half).unwrap(), [round * step]);
                }
            });
        }
    });
    assert_eq!(read(&stream, &buffer)?, [300, 600]);
    Ok(())
}

fn weights_outlive_many_streams(target: Target) -> Outcome {
    let stream = target.stream()?;
    let weights = Arc::new(stream.full(2, 1u8)?);
    let copies = (0..100).map(|_| target.stream()?.duplicate(&weights));
    let copies = copies.collect::<Result<Vec<_>, _>>()?;
    stream.fill(&mut Arc::into_inner(weights).unwrap(), 2)?;
    stream.synchronize()?;
    for copy in copies {
        assert_eq!(read(&stream, &copy)?, [1, 1]);
    }
    Ok(())
}
