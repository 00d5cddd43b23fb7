//! Puts, gets and signals.

use gpubridge::ErrorKind::InvalidArgument;
use gpubridge::shmem::{Until, Update};
use gpubridge_tests::{Case, Outcome, assert_fails};

use super::job::{A_FEW_LAYOUTS, EVERY_LAYOUT, Pe, assert_holds, in_layouts, on_pes, symmetric};
use super::words;

pub fn cases() -> Vec<Case> {
    let everywhere = [
        on_pes!(puts_and_gets_move_exactly_their_bytes),
        on_pes!(signals_follow_their_data),
        on_pes!(updates_are_atomic),
    ];
    let elsewhere = [
        on_pes!(each_update_and_comparison_means_what_it_says),
        on_pes!(bad_arguments_leave_the_world_usable),
        on_pes!(a_put_follows_another_streams_write),
    ];
    [
        in_layouts(EVERY_LAYOUT, everywhere),
        in_layouts(A_FEW_LAYOUTS, elsewhere),
    ]
    .concat()
}

fn puts_and_gets_move_exactly_their_bytes(pe: &Pe) -> Outcome {
    const LEN: usize = (1 << 20) + 64;
    let bytes = |rank: usize| -> Vec<u8> {
        let period: Vec<u8> = (0..251).map(|i| (i + 7 * rank) as u8 | 1).collect();
        period.repeat(LEN / 251 + 1)[..LEN].into()
    };
    pe.in_world(|world, stream| {
        let source = symmetric(world, stream, &bytes(pe.rank))?;
        let (mut inbox, mut fetched) = (world.zeros::<u8>(LEN)?, stream.zeros::<u8>(LEN)?);
        let ordinary = stream.duplicate(&source)?;
        for (start, len) in [(LEN, 0), (1, 1), (16, 4096), (3, 4099), (4, LEN - 9)] {
            let range = start..start + len;
            stream.fill(&mut inbox, 0)?;
            stream.fill(&mut fetched, 0)?;
            world.barrier(stream)?;
            // SAFETY: barriers come before and after, and each inbox has one writer.
            unsafe {
                world.put(
                    stream,
                    &ordinary.slice(..len)?,
                    &inbox.slice(range.clone())?,
                    pe.next,
                )?;
                let mut to = fetched.slice_mut(range.clone())?;
                world.get(stream, &source.slice(..len)?, &mut to, pe.next)?;
            }
            world.barrier(stream)?;
            for (buffer, rank) in [(&inbox, pe.previous), (&fetched, pe.next)] {
                let mut expected = vec![0; LEN];
                expected[range.clone()].copy_from_slice(&bytes(rank)[..len]);
                assert_holds(stream, buffer, &expected);
            }
        }
        Ok(())
    })
}

/// The same inbox serves every round, so a signal that overtook its data would show an old one.
fn signals_follow_their_data(pe: &Pe) -> Outcome {
    const LEN: usize = 5001;
    pe.in_world(|world, stream| {
        let (inbox, signals) = (world.zeros::<u32>(LEN)?, world.signals(2)?);
        let (arrived, taken) = (signals.at(0)?, signals.at(1)?);
        let mut copies = Vec::new();
        for round in 1..=12 {
            let data = stream.upload(&words(pe.rank + 7 * round as usize, LEN))?;
            world.wait(stream, taken, Until::AtLeast(round - 1))?;
            // SAFETY: the next PE has said that it took the last round, and waits for `arrived`.
            unsafe {
                if round % 2 == 0 {
                    world.put_signal(
                        stream,
                        &data,
                        &inbox,
                        arrived,
                        Update::Set(round),
                        pe.next,
                    )?;
                } else {
                    world.put(stream, &stream.zeros(LEN)?, &inbox, pe.next)?;
                    world.fence(stream)?;
                    world.put(stream, &data, &inbox, pe.next)?;
                    world.signal(stream, arrived, Update::Add(1), pe.next)?;
                    world.quiet(stream)?;
                }
            }
            world.wait(stream, arrived, Until::Equal(round))?;
            copies.push(stream.duplicate(&inbox)?);
            world.signal(stream, taken, Update::Add(1), pe.previous)?;
        }
        for (round, copy) in (1..).zip(&copies) {
            assert_holds(stream, copy, &words(pe.previous + 7 * round, LEN));
        }
        Ok(())
    })
}

fn a_put_follows_another_streams_write(pe: &Pe) -> Outcome {
    pe.in_world(|world, stream| {
        let (slow, signals) = (pe.device.stream()?, world.signals(1)?);
        let (inbox, mut data) = (world.zeros::<u32>(4)?, stream.zeros::<u32>(4)?);
        if pe.rank == 0 {
            world.wait(&slow, signals.at(0)?, Until::Equal(1))?;
            slow.fill(&mut data, 7)?;
            pe.post("held");
            // SAFETY: PE 1 reads its inbox after the barrier.
            unsafe { world.put(stream, &data, &inbox, 1) }?;
        } else if pe.rank == 1 {
            pe.await_post("held", 0);
            std::thread::sleep(std::time::Duration::from_millis(20));
            world.signal(stream, signals.at(0)?, Update::Set(1), 0)?;
        }
        world.barrier(stream)?;
        assert_holds(stream, &inbox, &[if pe.rank == 1 { 7 } else { 0 }; 4]);
        Ok(())
    })
}

/// All PEs draw tickets from one counter, and each ticket goes to exactly one.
fn updates_are_atomic(pe: &Pe) -> Outcome {
    const DRAWS: usize = 40;
    pe.in_world(|world, stream| {
        let counter = world.signals(1)?;
        let draw = |_| {
            world
                .fetch_update(stream, counter.at(0)?, Update::Add(1), 0)?
                .wait()
        };
        let own = (0..DRAWS).map(draw).collect::<Result<Vec<_>, _>>()?;
        let (own, mut all) = (
            symmetric(world, stream, &own)?,
            world.zeros(DRAWS * pe.size)?,
        );
        world.all_gather(stream, &own, &mut all)?;
        let mut tickets = stream.download(&all)?.wait()?;
        tickets.sort();
        assert_eq!(tickets, Vec::from_iter(0..(DRAWS * pe.size) as u64));
        Ok(())
    })
}

fn each_update_and_comparison_means_what_it_says(pe: &Pe) -> Outcome {
    let exchange = |expected, new| Update::CompareExchange { expected, new };
    let steps = [
        (Update::Set(0b1100), 0b1100),
        (Update::And(0b0110), 0b0100),
        (Update::Or(0b0101), 0b0101),
        (Update::Xor(0b1111), 0b1010),
        (exchange(3, 99), 0b1010),
        (exchange(0b1010, u64::MAX), u64::MAX),
        (Update::Add(6), 5),
    ];
    pe.in_world(|world, stream| {
        let signals = world.signals(2)?;
        let (fetched, blind, mut held) = (signals.at(0)?, signals.at(1)?, 0);
        for (update, result) in steps {
            assert_eq!(
                world
                    .fetch_update(stream, fetched, update, pe.next)?
                    .wait()?,
                held
            );
            world.signal(stream, blind, update, pe.next)?;
            held = world
                .fetch_update(stream, blind, Update::Add(0), pe.next)?
                .wait()?;
            assert_eq!(held, result, "{update:?}");
        }
        world.barrier(stream)?;
        // Each is false until the other PE acts.
        let conditions = [
            (Until::Equal(8), 8),
            (Until::NotEqual(8), 2),
            (Until::AtLeast(1 << 63), u64::MAX),
            (Until::AtMost(4), 4),
        ];
        for (until, value) in conditions {
            if pe.rank == 0 {
                world.wait(stream, fetched, until)?;
                assert_eq!(
                    world
                        .fetch_update(stream, fetched, Update::Add(0), 0)?
                        .wait()?,
                    value
                );
            } else if pe.rank == 1 {
                std::thread::sleep(std::time::Duration::from_millis(5));
                world.signal(stream, fetched, Update::Set(value), 0)?;
            }
            world.barrier(stream)?;
            stream.synchronize()?;
        }
        Ok(())
    })
}

fn bad_arguments_leave_the_world_usable(pe: &Pe) -> Outcome {
    pe.in_world(|world, stream| {
        let (mut shared, signals) = (world.zeros::<u32>(8)?, world.signals(1)?);
        let (mut ordinary, signal) = (stream.zeros::<u32>(8)?, signals.at(0)?);
        let refused = |result, word| drop(assert_fails::<()>(result, InvalidArgument, &[word]));
        // SAFETY: none of these is queued.
        unsafe {
            for rank in [pe.size, 1 << 32, usize::MAX] {
                refused(world.put(stream, &ordinary, &shared, rank), "no PE");
                refused(world.get(stream, &shared, &mut ordinary, rank), "no PE");
                refused(world.signal(stream, signal, Update::Add(1), rank), "no PE");
                refused(world.broadcast(stream, &mut shared, rank), "no PE");
            }
            refused(world.put(stream, &shared, &ordinary, pe.next), "heap");
            refused(world.get(stream, &ordinary, &mut shared, pe.next), "heap");
            refused(
                world.put(stream, &ordinary.slice(1..)?, &shared, pe.next),
                "7",
            );
            refused(
                world.put(stream, &shared.slice(1..)?, &shared.slice(..7)?, pe.rank),
                "overlap",
            );
        }
        refused(signals.at(1).map(drop), "no signal 1");
        Ok(world.barrier(stream)?)
    })
}
