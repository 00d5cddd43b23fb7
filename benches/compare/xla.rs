//! XLA's StreamExecutor, called from C++, as a peer.

use anyhow::Result;
use gpubridge::{Buffer, Device, Op, Stream};

use crate::comparison::{Comparison, Routine, Target, looped, queued};
use crate::suite::Suite;

/// One of the loops in plugins/xla.cc, on XLA's stream for the suite's device.
pub struct Xla {
    pub op: Op,
    pub stream: Stream,
}

impl Xla {
    pub const NAME: &str = "XLA from C++";

    /// `None` without the `xla` feature, and on the stand-in, which XLA cannot run on.
    pub fn open(suite: &Suite, op: &str) -> Result<Option<Self>> {
        let platform = suite.device.platform().code_platform();
        if !cfg!(feature = "xla") || suite.is_standin() || !["host", "cuda"].contains(&platform) {
            return Ok(None);
        }
        let device = Device::open(&format!("xla-{platform}:{}", suite.device.ordinal()))?;
        let (op, stream) = (device.op(op)?, device.stream()?);
        Ok(Some(Self { op, stream }))
    }

    /// `call` runs the op, with the count of its loop.
    pub fn routine(
        self,
        mut call: impl FnMut(&Stream, &Op, u64) -> gpubridge::Result<()> + 'static,
    ) -> Routine {
        looped(&self.stream, move |stream, count| {
            Ok(call(stream, &self.op, count)?)
        })
    }
}

/// What the bridge adds to a small call on XLA's own stream.
pub fn compare(suite: &mut Suite) {
    if !suite.device.name().starts_with("xla-") {
        return;
    }
    suite.overhead("copy/device-256B", |suite, stream| {
        beside_a_loop(suite, stream, |stream, from, to| stream.copy(from, to))
    });
    suite.overhead("op/xla-copy", |suite, stream| {
        let op = suite.device.op("xla_copy")?;
        beside_a_loop(suite, stream, move |stream, from, to| {
            stream.call(&op, (from, to, 1u64))
        })
    });
}

fn beside_a_loop(
    suite: &Suite,
    stream: &Stream,
    copy: impl Fn(&Stream, &Buffer<f32>, &mut Buffer<f32>) -> gpubridge::Result<()> + 'static,
) -> Result<Comparison> {
    let (from, mut to) = (stream.zeros(64)?, stream.zeros(64)?);
    let ours = queued(stream, move |stream| Ok(copy(stream, &from, &mut to)?));
    let mut comparison = Comparison::new(ours);
    if let Some(xla) = Xla::open(suite, "xla_copy")? {
        let (from, mut to) = (stream.zeros::<f32>(64)?, stream.zeros::<f32>(64)?);
        let theirs = xla.routine(move |stream, op, count| stream.call(op, (&from, &mut to, count)));
        comparison.peer(Xla::NAME, Some(Target::AddedNs(200.0)), theirs);
    }
    Ok(comparison)
}
