//! Events, timers and callbacks.

use std::sync::mpsc;
use std::time::Instant;

use gpubridge::ErrorKind::Plugin;
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, eventually, read};

pub fn cases() -> Vec<Case> {
    vec![
        case!(an_event_follows_only_earlier_work).isolated(),
        case!(a_stream_waits_for_an_event).isolated(),
        case!(an_event_outlives_its_stream_and_many_others),
        case!(a_timer_lies_within_the_wall_clock).computes(),
        case!(callbacks_run_in_order_after_the_work).isolated(),
        case!(a_panic_in_a_callback_is_its_error),
        case!(a_callback_may_block_and_call_back_in),
    ]
}

fn an_event_follows_only_earlier_work(target: Target) -> Outcome {
    let stream = target.stream()?;
    let before = stream.record()?;
    let gate = target.gate(&stream)?;
    let after = stream.record()?;
    before.wait()?;
    assert!(before.is_complete()?);
    gate.assert_while_shut(!after.is_complete()? && !after.is_complete()?);
    gate.open();
    eventually(|| after.is_complete().unwrap());
    Ok(())
}

fn a_stream_waits_for_an_event(target: Target) -> Outcome {
    let [first, second, third] = [target.stream()?, target.stream()?, target.stream()?];
    let gate = target.gate(&first)?;
    let event = first.record()?;
    second.wait_for(&event)?;
    first.wait_for(&event)?;
    let after = second.record()?;
    third.synchronize()?;
    gate.assert_while_shut(!after.is_complete()? && !after.is_complete()?);
    gate.open();
    after.wait()?;
    eventually(|| event.is_complete().unwrap());
    Ok(())
}

fn an_event_outlives_its_stream_and_many_others(target: Target) -> Outcome {
    let stream = target.stream()?;
    let events = (0..200).map(|_| stream.record());
    let events = events.collect::<Result<Vec<_>, _>>()?;
    drop(stream);
    let other = target.stream()?;
    for event in events.iter().rev() {
        other.wait_for(event)?;
        event.wait()?;
        assert!(event.is_complete()?);
    }
    Ok(other.synchronize()?)
}

fn a_timer_lies_within_the_wall_clock(target: Target) -> Outcome {
    let (stream, start) = (target.stream()?, Instant::now());
    let timer = stream.timer()?;
    stream.zeros::<u8>(8 * super::MIB)?;
    let measured = timer.stop()?.wait()?;
    assert!(!measured.is_zero() && measured <= start.elapsed());
    Ok(())
}

fn callbacks_run_in_order_after_the_work(target: Target) -> Outcome {
    let (stream, (sender, calls)) = (target.stream()?, mpsc::channel());
    let gate = target.gate(&stream)?;
    for index in 0..300 {
        let sender = sender.clone();
        drop(stream.callback(move || sender.send(index))?);
    }
    let last = stream.callback(|| ())?;
    target.stream()?.callback(|| ())?.wait()?;
    gate.assert_while_shut(!last.is_ready());
    drop((gate, sender, stream));
    assert!(calls.iter().eq(0..300));
    Ok(())
}

fn a_panic_in_a_callback_is_its_error(target: Target) -> Outcome {
    let stream = target.stream()?;
    let failed = stream.callback(|| std::panic::resume_unwind(Box::new("on purpose")))?;
    let next = stream.callback(|| 7)?;
    assert_fails::<()>(failed.wait(), Plugin, &["on purpose"]);
    assert_eq!(next.wait()?, 7);
    Ok(target.device()?.check()?)
}

fn a_callback_may_block_and_call_back_in(target: Target) -> Outcome {
    let (stream, (sender, buffers)) = (target.stream()?, mpsc::channel());
    let same = stream.clone();
    let result =
        stream.callback(move || read(&same, &same.duplicate(&buffers.recv().unwrap())?))?;
    let buffer = stream.full(2, 5u16)?;
    stream.synchronize()?;
    sender.send(buffer)?;
    assert_eq!(result.wait()??, [5, 5]);
    Ok(())
}
