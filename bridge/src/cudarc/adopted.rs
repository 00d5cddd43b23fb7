//! cudarc's slices as our buffers.

use std::fmt;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, DevicePtrMut};
use parking_lot::Mutex;

use crate::element::Element;
use crate::error::{Result, bail, during};
use crate::memory::{AsView, AsViewMut, Buffer, View, ViewMut};
use crate::resource::Use;
use crate::stream::Stream;

/// A `CudaSlice` that goes wherever a [`Buffer`] does, on any stream of its device.
///
/// It owns the slice, since a graph may keep the memory for longer than any borrow. Unless the slice
/// is [taken](Self::take) back, cudarc frees it once the work and the graphs that use it are gone.
///
/// ```no_run
/// use gpubridge::cudarc::Adopted;
/// # let device = gpubridge::Device::open("cuda:0")?;
/// # let stream = device.stream()?;
/// let cuda = device.to_cudarc()?.default_stream();
/// let mut numbers = Adopted::new(cuda.alloc_zeros::<i32>(2)?)?;
/// stream.fill(&mut numbers, 7)?;
/// assert_eq!(cuda.clone_dtoh(&numbers.take()?)?, [7, 7]);
/// # Ok::<(), gpubridge::Error>(())
/// ```
pub struct Adopted<T> {
    buffer: Buffer<T>,
    /// The slice's own stream.
    home: Stream,
    /// Shared with the buffer's deleter.
    slice: Arc<Mutex<Option<CudaSlice<T>>>>,
}

/// Orders a slice's own stream after its tracked uses, and its later tracked uses after that stream.
fn meet_on_own_stream<T>(slice: &mut CudaSlice<T>) -> Result<u64> {
    let stream = Arc::clone(slice.stream());
    let (address, _) = slice.device_ptr_mut(&stream);
    stream.context().check_err()?;
    Ok(address)
}

impl<T: Element> Adopted<T> {
    /// Later work on it waits for what is queued on the slice's own stream and, with event tracking
    /// on, for its uses on cudarc's other streams. On an error the slice is dropped.
    pub fn new(mut slice: CudaSlice<T>) -> Result<Self> {
        during("adopting a slice", || {
            let home = Stream::from_cudarc(slice.stream())?;
            let (address, len) = (meet_on_own_stream(&mut slice)?, slice.len());
            let slice = Arc::new(Mutex::new(Some(slice)));
            let (context, owned) = (home.context(), Arc::clone(&slice));
            let delete = move || {
                // cudarc frees in whatever context is current, and a cleanup thread has none.
                let _current = context.activate();
                drop(owned.lock().take());
            };
            // SAFETY: the memory is ready in `home`'s order, and nobody else can reach the slice.
            let buffer = unsafe { home.buffer_from_raw(address as *mut T, len, delete) }?;
            // An event now, so that the buffer's users do not also wait for cudarc's later work.
            home.record()?;
            Ok(Self {
                buffer,
                home,
                slice,
            })
        })
    }

    /// Gives the slice back, ordered after our work on it, and leaves this empty. Does not block.
    ///
    /// It fails, and changes nothing, while a graph holds the memory. A dropped graph lets go
    /// shortly after its last replay has run.
    pub fn take(&mut self) -> Result<CudaSlice<T>> {
        during("giving a slice back", || {
            let resource = &self.buffer.resource;
            if Arc::strong_count(resource) > 1 {
                bail!(
                    InvalidArgument,
                    "a graph still holds the memory; drop the graph, or lend the memory with `with_cudarc`"
                );
            }
            drop(self.home.submit(&mut [Use::write(resource)])?);
            let mut held = self.slice.lock();
            held.as_mut().map(meet_on_own_stream).transpose()?;
            let empty = self.home.zeros(0)?;
            let Some(slice) = held.take() else {
                bail!(InvalidArgument, "it has been taken already");
            };
            self.buffer = empty;
            Ok(slice)
        })
    }

    /// A plain buffer, which cannot be given back.
    pub fn into_buffer(self) -> Buffer<T> {
        self.buffer
    }
}

impl<T: Element> AsView for Adopted<T> {
    type Element = T;

    fn as_view(&self) -> View<'_, T> {
        self.buffer.as_view()
    }
}

impl<T: Element> AsViewMut for Adopted<T> {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        self.buffer.as_view_mut()
    }
}

impl<T: Element> fmt::Debug for Adopted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Adopted").field(&self.buffer).finish()
    }
}
