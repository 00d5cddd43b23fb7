//! One context with the cudarc crate. Nothing here copies, and none of it is `unsafe`.
//!
//! | | To cudarc | From cudarc |
//! |---|---|---|
//! | Device | [`Device::to_cudarc`] | [`Device::from_cudarc`] |
//! | Stream | [`Stream::to_cudarc`] | [`Stream::from_cudarc`] |
//! | Memory | [`Stream::with_cudarc`] | [`Adopted`] |
//!
//! cudarc's `begin_capture` keeps no memory alive, although it is not marked `unsafe`. Never call it
//! on a stream that gpubridge has.

mod adopted;
mod loan;

use std::sync::Arc;

use cudarc::driver::sys::CUstreamCaptureStatus;
use cudarc::driver::{CudaContext, CudaStream, DriverError};
use parking_lot::Mutex;

pub use adopted::Adopted;
pub use loan::{Loan, Loans};

use crate::device::Device;
use crate::error::{Error, ErrorKind, Result, bail, during};
use crate::stream::Stream;

/// `CU_STREAM_PER_THREAD`, which is a different stream on each thread.
const PER_THREAD_STREAM: usize = 2;

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        let kind = match error.0 {
            cudarc::driver::sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
            _ => ErrorKind::Vendor,
        };
        Self::with_code(kind, error.0 as i32, format!("cudarc: {error}"))
    }
}

impl Device {
    /// The device of a cudarc context, which must be the primary one, as from `CudaContext::new`.
    pub fn from_cudarc(context: &CudaContext) -> Result<Self> {
        let device = Self::open(&format!("cuda:{}", context.ordinal()))?;
        during("sharing a context", || device.check_shared_with(context))?;
        Ok(device)
    }

    /// A cudarc context for this device. Every call gives the same one, since cudarc orders only
    /// the streams of one `CudaContext` with each other.
    pub fn to_cudarc(&self) -> Result<Arc<CudaContext>> {
        static CONTEXTS: Mutex<Vec<Arc<CudaContext>>> = Mutex::new(Vec::new());
        during("sharing a context", || {
            self.check_is_cuda()?;
            let (mut contexts, ordinal) = (CONTEXTS.lock(), self.ordinal() as usize);
            if let Some(context) = contexts.iter().find(|each| each.ordinal() == ordinal) {
                return Ok(Arc::clone(context));
            }
            let context = CudaContext::new(ordinal)?;
            contexts.push(Arc::clone(&context));
            Ok(context)
        })
    }

    fn check_is_cuda(&self) -> Result<()> {
        if self.platform().name() != "cuda" {
            bail!(Unsupported, "cudarc cannot use {self}; open a cuda device");
        }
        self.check()
    }

    fn check_shared_with(&self, context: &CudaContext) -> Result<()> {
        self.check_is_cuda()?;
        // SAFETY: the handle is only compared.
        if unsafe { self.raw_context() } != context.cu_ctx().cast() {
            bail!(
                InvalidArgument,
                "cudarc's context is not the primary one of {self}; make it with `CudaContext::new({})`",
                self.ordinal()
            );
        }
        Ok(())
    }
}

/// A stream of ours that cudarc may be using. A borrowed `CudaStream` cannot own anything, and any
/// `CudaSlice` may hold on to it, so what it needs is kept here.
struct LentStream {
    borrowed: Arc<CudaStream>,
    _ours: Stream,
    /// cudarc orders its streams only while it has made one itself.
    _counted: Arc<CudaStream>,
}

/// With this many lent streams, those that cudarc has let go of are released.
const LENT_STREAMS_KEPT: usize = 32;

impl Stream {
    /// The same stream as cudarc's, which it keeps alive.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Self> {
        let device = Device::from_cudarc(stream.context())?;
        during("sharing a stream", || {
            if stream.cu_stream().addr() == PER_THREAD_STREAM {
                bail!(
                    InvalidArgument,
                    "the per-thread stream cannot move between threads; use `new_stream`"
                );
            }
            if stream.capture_status()? != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
                bail!(
                    NotCapturable,
                    "cudarc is capturing the stream; use `Device::capture`"
                );
            }
            // SAFETY: it is an ordinary stream of the primary context, and lives as long as the `Arc`.
            unsafe { device.stream_from_raw(stream.cu_stream().cast(), Arc::clone(stream)) }
        })
    }

    /// The same stream, for cudarc. It stays valid after `self` is dropped.
    ///
    /// To `context` it is like one from `new_stream`: event tracking orders it with the others, and
    /// making the first waits for the whole device.
    pub fn to_cudarc(&self, context: &Arc<CudaContext>) -> Result<Arc<CudaStream>> {
        static LENT: Mutex<Vec<LentStream>> = Mutex::new(Vec::new());
        during("sharing a stream", || {
            self.device().check_shared_with(context)?;
            self.refuse_capture("cudarc's work")?;
            // SAFETY: `LENT` keeps `self` for as long as cudarc has the handle.
            let handle = unsafe { self.raw_stream() }.cast();
            let is_wanted = |LentStream { borrowed, .. }: &&LentStream| {
                borrowed.cu_stream() == handle && Arc::ptr_eq(borrowed.context(), context)
            };
            if let Some(lent) = LENT.lock().iter().find(is_wanted) {
                return Ok(Arc::clone(&lent.borrowed));
            }
            let counted = context.new_stream()?;
            // SAFETY: as above, and the stream is of this context.
            let borrowed = unsafe { context.wrap_borrowed_stream(handle) };
            let mut lent = LENT.lock();
            if lent.len() >= LENT_STREAMS_KEPT {
                lent.retain_mut(|each| Arc::get_mut(&mut each.borrowed).is_none());
            }
            lent.push(LentStream {
                borrowed: Arc::clone(&borrowed),
                _ours: self.clone(),
                _counted: counted,
            });
            Ok(borrowed)
        })
    }
}
