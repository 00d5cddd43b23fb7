//! Symmetric memory among the rest of the library: products, ops, graphs and futures.

use std::time::Duration;

use gpubridge::blas::Gemm;
use gpubridge::shmem::{Reduction, Until, Update};
use gpubridge_tests::{Case, Outcome};

use super::job::{A_FEW_LAYOUTS, Pe, assert_holds, in_layouts, on_pes, symmetric};

pub fn cases() -> Vec<Case> {
    let cases = [
        on_pes!(symmetric_buffers_work_wherever_buffers_do),
        on_pes!(a_graph_replays_collectives_and_signals),
        on_pes!(a_wait_can_be_awaited_and_blocks_nothing_else).queues_ahead(),
    ];
    in_layouts(A_FEW_LAYOUTS, cases)
}

/// Each step is on another stream than the last, so the buffers must order them.
fn symmetric_buffers_work_wherever_buffers_do(pe: &Pe) -> Outcome {
    pe.in_world(|world, stream| {
        let (other, weight) = (pe.stream()?, 1.0 + pe.rank as f32);
        let a = symmetric(world, stream, &[1.0, 2.0, 3.0, 4.0f32])?;
        let b = symmetric(world, stream, &[5.0, 6.0, 7.0, 8.0f32])?;
        let (mut product, mut scaled) = (world.zeros::<f32>(4)?, world.zeros::<f32>(4)?);
        other.gemm(Gemm::new(2, 2, 2), &a, &b, &mut product)?;
        stream.call(&pe.device.op("scale")?, (&product, &mut scaled, weight))?;
        world.all_reduce(&other, &mut scaled, Reduction::Sum)?;
        world.barrier(stream)?;
        let weights = (1..=pe.size).sum::<usize>() as f32;
        assert_holds(
            stream,
            &scaled,
            &[19.0, 22.0, 43.0, 50.0].map(|x| x * weights),
        );
        Ok(())
    })
}

fn a_graph_replays_collectives_and_signals(pe: &Pe) -> Outcome {
    // More than a barrier's counter holds.
    const REPLAYS: u64 = 100;
    pe.in_world(|world, stream| {
        let (mut data, signals) = (world.zeros::<u64>(33)?, world.signals(1)?);
        let signal = signals.at(0)?;
        let (graph, ()) = pe.device.capture(|stream| {
            world.all_reduce(stream, &mut data, Reduction::Sum)?;
            world.signal(stream, signal, Update::Add(1), pe.next)?;
            world.barrier(stream)
        })?;
        let mut sums = Vec::new();
        for round in 0..REPLAYS {
            stream.fill(&mut data, round)?;
            stream.replay(&graph)?;
            sums.push(stream.duplicate(&data)?);
        }
        for (round, sums) in (0..).zip(&sums) {
            assert_holds(stream, sums, &[round * pe.size as u64; 33]);
        }
        assert_eq!(
            world
                .fetch_update(stream, signal, Update::Add(0), pe.rank)?
                .wait()?,
            REPLAYS
        );
        Ok(())
    })
}

fn a_wait_can_be_awaited_and_blocks_nothing_else(pe: &Pe) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    pe.in_world(|world, other| {
        let (stream, signals) = (pe.device.stream()?, world.signals(1)?);
        let signal = signals.at(0)?;
        // The first launch of a kernel may wait for those that are running.
        world.barrier(other)?;
        let earlier = stream.upload(&[5u8])?;
        world.wait(&stream, signal, Until::Equal(1))?;
        runtime.block_on(async {
            let arrival = stream.record()?;
            let too_soon = tokio::time::timeout(Duration::from_millis(20), arrival.clone());
            assert!(too_soon.await.is_err());
            assert_eq!(other.download(&earlier)?.await?, [5]);
            pe.meet("still waiting");
            world.signal(other, signal, Update::Set(1), pe.next)?;
            Ok(arrival.await?)
        })
    })
}
