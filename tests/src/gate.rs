use std::sync::atomic::{AtomicBool, Ordering};

use gpubridge::{Result, Stream};
use gpubridge_standin::Hold;

use crate::{Target, eventually, skip};

/// Keeps a stream from running later work until it is dropped. Use it in isolated cases only.
///
/// A real GPU cannot be held safely, so there it only delays the stream.
#[must_use = "the gate opens when it is dropped"]
pub struct Gate(Barrier);

#[derive(Default)]
#[repr(C)]
struct Flags {
    is_reached: AtomicBool,
    is_open: AtomicBool,
}

enum Barrier {
    Host(&'static Flags),
    Standin { _hold: Hold },
    Delay,
}

impl Target {
    /// Stalls a stream, or skips the case where that would stall its own thread.
    pub fn gate(&self, stream: &Stream) -> Result<Gate> {
        if self.is_synchronous() {
            skip("a synchronous stream cannot be stalled");
        }
        if let Some(standin) = self.standin() {
            // The stand-in runs work lazily, and a hold would also stop what came before it.
            stream.synchronize()?;
            // SAFETY: the handle is used only as a name.
            let _hold = standin.hold(unsafe { stream.raw_stream() } as u64);
            return Ok(Gate(Barrier::Standin { _hold }));
        }
        let flags: &Flags = Box::leak(Box::default());
        let gate = stream.device().op("executor.gate")?;
        stream.call(&gate, (std::ptr::from_ref(flags) as usize,))?;
        Ok(Gate(match self.platform {
            "host" => Barrier::Host(flags),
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

    /// On the host, waits until the stream is running the gate, which a fault then cannot skip.
    pub fn wait_until_reached(&self) {
        if let Barrier::Host(flags) = self.0 {
            eventually(|| flags.is_reached.load(Ordering::SeqCst));
        }
    }

    /// Lets the stream run.
    pub fn open(self) {}
}

impl Drop for Gate {
    fn drop(&mut self) {
        if let Barrier::Host(flags) = self.0 {
            flags.is_open.store(true, Ordering::SeqCst);
        }
    }
}
