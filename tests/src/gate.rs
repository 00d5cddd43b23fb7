use std::sync::atomic::{AtomicBool, Ordering};

use gpubridge::{Result, Stream};
use gpubridge_standin::Hold;

use crate::Target;

/// Keeps a stream from running later work until it is dropped. Use it in isolated cases only.
///
/// A real GPU cannot be held safely, so there it only delays the stream.
#[must_use = "the gate opens when it is dropped"]
pub struct Gate(Barrier);

enum Barrier {
    Flag(&'static AtomicBool),
    Standin { _hold: Hold },
    Delay,
}

impl Target {
    /// Stalls a stream.
    pub fn gate(&self, stream: &Stream) -> Result<Gate> {
        if let Some(standin) = self.standin() {
            // The stand-in runs work lazily, and a hold would also stop what came before it.
            stream.synchronize()?;
            // SAFETY: the handle is used only as a name.
            let _hold = standin.hold(unsafe { stream.raw_stream() } as u64);
            return Ok(Gate(Barrier::Standin { _hold }));
        }
        let is_open: &AtomicBool = Box::leak(Box::default());
        let gate = stream.device().op("executor.gate")?;
        stream.call(&gate, (is_open.as_ptr() as usize,))?;
        Ok(Gate(match self.platform {
            "host" => Barrier::Flag(is_open),
            _ => Barrier::Delay,
        }))
    }
}

impl Gate {
    /// Asserts something that holds only while the stream is stalled, where it is sure to be.
    #[track_caller]
    pub fn assert_while_shut(&self, condition: bool) {
        assert!(
            condition || matches!(self.0, Barrier::Delay),
            "this should hold while the stream is stalled"
        );
    }

    /// Lets the stream run.
    pub fn open(self) {}
}

impl Drop for Gate {
    fn drop(&mut self) {
        if let Barrier::Flag(is_open) = self.0 {
            is_open.store(true, Ordering::SeqCst);
        }
    }
}
