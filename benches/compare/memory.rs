//! Allocation, and copies to the device and back.

use std::hint::black_box;
use std::rc::Rc;

use anyhow::{Result, ensure};
use gpubridge::Stream;

use crate::comparison::{Comparison, Target, queued};
use crate::suite::Suite;
use crate::xla::Xla;

pub fn compare(suite: &mut Suite) {
    suite.overhead("allocate/1MiB", |suite, stream| {
        allocate(suite, stream, 1 << 20)
    });
    for (size, bytes, target) in [
        ("4KiB", 4 << 10, None),
        ("256MiB", 256 << 20, suite.on_gpu(Target::Speedup(2.0))),
    ] {
        suite.throughput(&format!("copy/fresh-{size}"), |suite, stream| {
            fresh(suite, stream, pattern(bytes), target)
        });
        suite.throughput(&format!("copy/reused-{size}"), |suite, stream| {
            reused(suite, stream, pattern(bytes))
        });
        suite.throughput(&format!("copy/pinned-{size}"), |suite, stream| {
            pinned(suite, stream, &pattern(bytes))
        });
    }
}

fn pattern(bytes: usize) -> Rc<[u32]> {
    (0..(bytes / size_of::<u32>()) as u32).collect()
}

fn check(back: &[u32], data: &[u32]) -> Result<()> {
    ensure!(back == data, "the data came back changed");
    Ok(())
}

fn allocate(suite: &Suite, stream: &Stream, bytes: usize) -> Result<Comparison> {
    let mut comparison = Comparison::new(queued(stream, move |stream| {
        // SAFETY: it is never read.
        black_box(unsafe { stream.uninit::<u8>(bytes) }?);
        Ok(())
    }));
    let target = suite.on_gpu(Target::Speedup(10.0));
    for cudarc in suite.cudarc(false)? {
        cudarc.join(&mut comparison, target, move |stream| {
            // SAFETY: it is never read.
            black_box(unsafe { stream.alloc::<u8>(bytes) }?);
            Ok(())
        });
    }
    Ok(comparison)
}

/// Into a new buffer, and back into a new `Vec`.
fn fresh(
    suite: &Suite,
    stream: &Stream,
    data: Rc<[u32]>,
    target: Option<Target>,
) -> Result<Comparison> {
    let round_trip = |stream: &Stream, data: &[u32]| stream.download(&stream.upload(data)?)?.wait();
    check(&round_trip(stream, &data)?, &data)?;
    let source = Rc::clone(&data);
    let mut comparison = Comparison::new(queued(stream, move |stream| {
        black_box(round_trip(stream, &source)?);
        Ok(())
    }));
    for cudarc in suite.cudarc(false)? {
        let source = Rc::clone(&data);
        cudarc.join(&mut comparison, target, move |stream| {
            black_box(stream.clone_dtoh(&stream.clone_htod(&*source)?)?);
            Ok(())
        });
    }
    Ok(comparison)
}

/// Into the same buffer, and back into the same `Vec`.
fn reused(suite: &Suite, stream: &Stream, data: Rc<[u32]>) -> Result<Comparison> {
    let (source, mut buffer) = (Rc::clone(&data), stream.zeros(data.len())?);
    let mut round_trip = move |stream: &Stream, back| {
        stream.upload_into(&source, &mut buffer)?;
        stream.download_into(&buffer, back)?.wait()
    };
    let mut back = round_trip(stream, vec![0; data.len()])?;
    check(&back, &data)?;
    let mut comparison = Comparison::new(queued(stream, move |stream| {
        back = round_trip(stream, std::mem::take(&mut back))?;
        Ok(())
    }));
    for cudarc in suite.cudarc(false)? {
        let (source, mut back) = (Rc::clone(&data), vec![0; data.len()]);
        let mut slice = cudarc.stream.alloc_zeros(data.len())?;
        cudarc.join(&mut comparison, None, move |stream| {
            stream.memcpy_htod(&*source, &mut slice)?;
            Ok(stream.memcpy_dtoh(&slice, &mut back)?)
        });
    }
    Ok(comparison)
}

/// From pinned memory and back into it, until the host can read it.
fn pinned(suite: &Suite, stream: &Stream, data: &[u32]) -> Result<Comparison> {
    let (mut pinned, mut buffer) = (suite.device.pinned(data.len())?, stream.upload(data)?);
    stream.copy(&buffer, &mut pinned)?;
    check(pinned.as_slice()?, data)?;
    let mut comparison = Comparison::new(queued(stream, move |stream| {
        stream.copy(&pinned, &mut buffer)?;
        stream.copy(&buffer, &mut pinned)?;
        black_box(pinned.as_slice()?);
        Ok(())
    }));
    if let Some(xla) = Xla::open(suite, "xla_round_trip")? {
        let mut buffer = xla.stream.upload(data)?;
        let theirs = xla.routine(move |stream, op, count| stream.call(op, (&mut buffer, count)));
        comparison.peer(Xla::NAME, None, theirs);
    }
    for cudarc in suite.cudarc(false)? {
        let mut slice = cudarc.stream.clone_htod(data)?;
        // SAFETY: the next line writes all of it.
        let mut pinned = unsafe { cudarc.stream.context().alloc_pinned(data.len()) }?;
        cudarc.stream.memcpy_dtoh(&slice, &mut pinned)?;
        cudarc.join(&mut comparison, None, move |stream| {
            stream.memcpy_htod(&pinned, &mut slice)?;
            stream.memcpy_dtoh(&slice, &mut pinned)?;
            black_box(pinned.as_slice()?);
            Ok(())
        });
    }
    Ok(comparison)
}
