//! What the real library computes. It refuses two ranks on one GPU.

use gpubridge::collectives::Reduction::{Max, Min, Sum};
use gpubridge::{Element, bf16, f16};
use gpubridge_tests::{Case, Outcome, Target, case, read};

use super::{join, on_ranks, options};

pub fn cases() -> Vec<Case> {
    let on_hardware = |case: Case| case.only("cuda").computes().env("NCCL_SOCKET_IFNAME", "lo");
    all().map(on_hardware).into()
}

/// The same, for Gloo.
pub fn host_cases() -> Vec<Case> {
    all().map(|case| case.only("host")).into()
}

fn all() -> [Case; 6] {
    [
        case!(one_rank_moves_elements).isolated(),
        case!(two_ranks_move_elements).devices(2),
        case!(one_rank_reduces_each_type).isolated(),
        case!(two_ranks_reduce_each_type).devices(2),
        case!(one_rank_replays).isolated(),
        case!(two_ranks_replay)
            .devices(2)
            .env("NCCL_GRAPH_REGISTER", "0"),
    ]
}

fn one_rank_moves_elements(target: Target) -> Outcome {
    move_elements(target, 1)
}

fn two_ranks_move_elements(target: Target) -> Outcome {
    move_elements(target, 2)
}

fn move_elements(target: Target, size: usize) -> Outcome {
    on_ranks(target, size, |rank, device| {
        let (ranks, stream) = join(&device, options(rank, size))?;
        for part in [0, 1, 1001, 1 << 20] {
            let of = |rank: usize| -> Vec<u32> {
                (0..size * part).map(|i| (rank << 24 | i) as u32).collect()
            };
            let parts = |index: usize| -> Vec<u32> {
                let cut = |rank| of(rank)[index * part..][..part].to_vec();
                (0..size).flat_map(cut).collect()
            };
            let (mut own, mut all) = (stream.upload(&of(rank))?, stream.zeros(size * part)?);
            ranks.all_gather(&stream, &own.slice(..part)?, &mut all)?;
            assert!(read(&stream, &all)? == parts(0), "all_gather of {part}");
            ranks.all_to_all(&stream, &own, &mut all)?;
            assert!(read(&stream, &all)? == parts(rank), "all_to_all of {part}");
            ranks.broadcast(&stream, &mut own, size - 1)?;
            assert!(read(&stream, &own)? == of(size - 1), "broadcast of {part}");
        }
        Ok(ranks.finalize()?)
    })
}

fn one_rank_reduces_each_type(target: Target) -> Outcome {
    reduce_each_type(target, 1)
}

fn two_ranks_reduce_each_type(target: Target) -> Outcome {
    reduce_each_type(target, 2)
}

fn reduce_each_type(target: Target, size: usize) -> Outcome {
    reduce(target, size, |x| x as i8 - 20)?;
    reduce(target, size, |x| x)?;
    reduce(target, size, |x| i32::from(x) - 20)?;
    reduce(target, size, |x| u32::from(x) << 24)?;
    reduce(target, size, |x| (i64::from(x) - 20) << 40)?;
    reduce(target, size, |x| u64::from(x) << 56)?;
    reduce(target, size, |x| f16::from_f32(f32::from(x) - 20.5))?;
    reduce(target, size, |x| bf16::from_f32(f32::from(x) - 20.5))?;
    reduce(target, size, |x| f32::from(x) - 20.5)?;
    reduce(target, size, |x| f64::from(x) - 20.5)
}

/// `make` gives numbers whose sums are exact.
fn reduce<T>(target: Target, size: usize, make: fn(u8) -> T) -> Outcome
where
    T: Element + PartialOrd + std::ops::Add<Output = T> + std::fmt::Debug,
{
    const PART: usize = 333;
    let element = |rank: usize, i: usize| make(((7 * i + 13 * rank) % 41) as u8);
    on_ranks(target, size, |rank, device| {
        let (ranks, stream) = join(&device, options(rank, size))?;
        for reduction in [Sum, Min, Max] {
            let combine = |a: T, b: T| match reduction {
                Sum => a + b,
                _ if (a < b) == (reduction == Min) => a,
                _ => b,
            };
            let total = |i| (0..size).map(|rank| element(rank, i)).reduce(combine);
            let totals: Vec<T> = (0..size * PART).filter_map(total).collect();
            let own: Vec<T> = (0..size * PART).map(|i| element(rank, i)).collect();
            let (mut data, mut part) = (stream.upload(&own)?, stream.zeros(PART)?);
            ranks.reduce_scatter(&stream, &data, &mut part, reduction)?;
            assert_eq!(read(&stream, &part)?, totals[rank * PART..][..PART]);
            ranks.all_reduce(&stream, &mut data, reduction)?;
            assert_eq!(read(&stream, &data)?, totals);
        }
        Ok(ranks.finalize()?)
    })
}

fn one_rank_replays(target: Target) -> Outcome {
    replay(target, 1)
}

fn two_ranks_replay(target: Target) -> Outcome {
    replay(target, 2)
}

fn replay(target: Target, size: usize) -> Outcome {
    on_ranks(target, size, |rank, device| {
        let (ranks, stream) = join(&device, options(rank, size))?;
        let (mut own, mut all) = (stream.zeros::<u32>(1)?, stream.zeros::<u32>(size)?);
        let (graph, ()) = device.capture(|stream| ranks.all_gather(stream, &own, &mut all))?;
        for round in 1..20 {
            stream.fill(&mut own, 100 * round + rank as u32)?;
            stream.replay(&graph)?;
            let expected: Vec<_> = (0..size as u32).map(|rank| 100 * round + rank).collect();
            assert_eq!(read(&stream, &all)?, expected);
        }
        drop(graph);
        Ok(ranks.finalize()?)
    })
}
