//! Latency and bandwidth. Puts go between the first PE and the last.

use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use gpubridge::shmem::{Reduction, Until, Update, World};
use gpubridge::{Buffer, Stream};
use serde::Serialize;

use crate::checks::holds_on_every_pe;

#[derive(Serialize)]
pub struct Timings {
    /// Of 8 bytes.
    pub put_round_trip_us: f64,
    pub barrier_us: f64,
    pub sizes: Vec<Size>,
}

#[derive(Serialize)]
pub struct Size {
    pub bytes: u64,
    pub put_round_trip_us: f64,
    pub put_gb_per_s: f64,
    pub all_reduce_us: f64,
    pub verified: bool,
}

pub fn measure(world: &World, stream: &Stream, sizes: &[ByteSize]) -> Result<Timings> {
    let mut clock = Clock {
        world,
        stream,
        elapsed: world.zeros(1)?,
    };
    let sizes = sizes.iter().map(|size| {
        let bytes = size.as_u64().try_into()?;
        let (put_round_trip_us, has_returned) = ping_pong(&mut clock, bytes)?;
        let (all_reduce_us, is_reduced) = all_reduce(&mut clock, bytes)?;
        Ok(Size {
            bytes: size.as_u64(),
            put_round_trip_us,
            put_gb_per_s: 2.0 * bytes as f64 / put_round_trip_us / 1e3,
            all_reduce_us,
            verified: holds_on_every_pe(world, stream, has_returned && is_reduced)?,
        })
    });
    Ok(Timings {
        sizes: sizes.collect::<Result<_>>()?,
        put_round_trip_us: ping_pong(&mut clock, 8)?.0,
        barrier_us: clock.microseconds(|| world.barrier(stream))?,
    })
}

/// Times work that every PE repeats equally often.
struct Clock<'a> {
    world: &'a World,
    stream: &'a Stream,
    elapsed: Buffer<u64>,
}

impl Clock<'_> {
    /// The least that one run takes. All go by the first PE's clock, and so stop together.
    fn microseconds(&mut self, mut work: impl FnMut() -> gpubridge::Result<()>) -> Result<f64> {
        const SAMPLE: Duration = Duration::from_millis(5);
        const SAMPLES: usize = 5;
        let (mut runs, mut samples, mut best) = (1, 0, f64::INFINITY);
        while samples < SAMPLES {
            self.world.barrier(self.stream)?;
            self.stream.synchronize()?;
            let start = Instant::now();
            (0..runs).try_for_each(|_| work())?;
            self.stream.synchronize()?;
            self.stream
                .fill(&mut self.elapsed, start.elapsed().as_nanos() as u64)?;
            self.world.broadcast(self.stream, &mut self.elapsed, 0)?;
            let elapsed = Duration::from_nanos(self.stream.download(&self.elapsed)?.wait()?[0]);
            best = best.min(elapsed.as_secs_f64() * 1e6 / f64::from(runs));
            if elapsed < SAMPLE {
                runs *= 2;
            } else {
                samples += 1;
            }
        }
        Ok(best)
    }
}

/// The first PE sends a message, and the last sends back what it got.
fn ping_pong(clock: &mut Clock, bytes: usize) -> Result<(f64, bool)> {
    let (world, stream) = (clock.world, clock.stream);
    let (rank, last) = (world.rank(), world.size() - 1);
    let mut data = vec![0; bytes];
    fastrand::fill(&mut data);
    let (message, inbox, signals) = (
        stream.upload(&data)?,
        world.zeros(bytes)?,
        world.signals(1)?,
    );
    let (arrived, mut round) = (signals.at(0)?, 0);
    let microseconds = clock.microseconds(|| {
        round += 1;
        // SAFETY: the two take turns, and each touches its inbox only between a wait and its reply.
        unsafe {
            if rank == 0 {
                world.put_signal(stream, &message, &inbox, arrived, Update::Set(round), last)?;
                world.wait(stream, arrived, Until::Equal(round))?;
            } else if rank == last {
                world.wait(stream, arrived, Until::Equal(round))?;
                world.put_signal(stream, &inbox, &inbox, arrived, Update::Set(round), 0)?;
            }
        }
        Ok(())
    })?;
    Ok((
        microseconds,
        rank != 0 || stream.download(&inbox)?.wait()? == data,
    ))
}

fn all_reduce(clock: &mut Clock, bytes: usize) -> Result<(f64, bool)> {
    let (world, stream) = (clock.world, clock.stream);
    let mut data = world.zeros::<f32>(bytes / 4)?;
    let microseconds =
        clock.microseconds(|| world.all_reduce(stream, &mut data, Reduction::Sum))?;
    stream.fill(&mut data, 1.0 + world.rank() as f32)?;
    world.all_reduce(stream, &mut data, Reduction::Sum)?;
    let sum = (1..=world.size()).sum::<usize>() as f32;
    Ok((
        microseconds,
        stream.download(&data)?.wait()?.iter().all(|&x| x == sum),
    ))
}
