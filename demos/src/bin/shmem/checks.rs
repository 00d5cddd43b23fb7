//! Work whose results are known. Each check gives every PE the verdict of all.

use gpubridge::blas::Gemm;
use gpubridge::shmem::{Reduction, World};
use gpubridge::{Result, Stream};

pub fn holds_on_every_pe(world: &World, stream: &Stream, holds: bool) -> Result<bool> {
    let mut verdict = world.zeros::<u8>(1)?;
    stream.fill(&mut verdict, holds.into())?;
    world.all_reduce(stream, &mut verdict, Reduction::Min)?;
    Ok(stream.download(&verdict)?.wait()? == [1])
}

/// Each PE's kernel writes into the next one's inbox. The kernel is in plugins/shmem/ring.cu.
pub fn ring(world: &World, stream: &Stream) -> Result<bool> {
    const LEN: usize = 1 << 14;
    let message_of = |rank: usize| Vec::from_iter((1..=LEN).map(|i| (rank << 16 | i) as u32));
    let (mut inbox, arrived) = (world.zeros::<u32>(LEN)?, world.signals(1)?);
    let message = stream.upload(&message_of(world.rank()))?;
    stream.call(
        &world.device().op("shmem_demo.ring")?,
        (&message, &mut inbox, &arrived),
    )?;
    let previous = (world.rank() + world.size() - 1) % world.size();
    let is_right = stream.download(&inbox)?.wait()? == message_of(previous);
    holds_on_every_pe(world, stream, is_right)
}

/// Each PE multiplies its part of the inner dimension, and an all-reduce adds the parts up.
pub fn split_gemm(world: &World, stream: &Stream) -> Result<bool> {
    let (m, n, part) = (96, 128, 64);
    let k = part * world.size();
    // Small integers, so that the order of the sums cannot matter.
    let mut random = fastrand::Rng::with_seed(0);
    let mut matrix = |len| Vec::from_iter((0..len).map(|_| f32::from(random.i8(-4..=4))));
    let (a, b) = (matrix(m * k), matrix(k * n));
    let mut whole = stream.zeros::<f32>(m * n)?;
    stream.gemm(
        Gemm::new(m, n, k),
        &stream.upload(&a)?,
        &stream.upload(&b)?,
        &mut whole,
    )?;

    let own = world.rank() * part..(world.rank() + 1) * part;
    let columns = Vec::from_iter(a.chunks(k).flat_map(|row| &row[own.clone()]).copied());
    let (a, b) = (
        stream.upload(&columns)?,
        stream.upload(&b[own.start * n..own.end * n])?,
    );
    let mut split = world.zeros::<f32>(m * n)?;
    stream.gemm(Gemm::new(m, n, part), &a, &b, &mut split)?;
    world.all_reduce(stream, &mut split, Reduction::Sum)?;

    let (split, whole) = (
        stream.download(&split)?.wait()?,
        stream.download(&whole)?.wait()?,
    );
    holds_on_every_pe(
        world,
        stream,
        split == whole && whole.iter().any(|&x| x != 0.0),
    )
}
