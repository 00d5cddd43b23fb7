use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;

use super::view::{AsView, AsViewMut, Span, View, ViewMut, debug, view_methods};
use crate::element::{Element, size_in_bytes};
use crate::error::{Result, bail, during};
use crate::resource::{Resource, Use};
use crate::stream::Stream;

/// Elements in a device's memory, aligned to 256 bytes.
///
/// It belongs to a device, not to a stream. Dropping it never blocks, and its memory is not reused
/// until the work that was queued on it has run.
///
/// ```
/// # let stream = gpubridge::Device::open("host")?.stream()?;
/// let mut buffer = stream.zeros::<i16>(4)?;
/// stream.fill(&mut buffer.slice_mut(2..)?, -1)?;
/// assert_eq!(stream.download(&buffer)?.wait()?, [0, 0, -1, -1]);
/// # Ok::<(), gpubridge::Error>(())
/// ```
pub struct Buffer<T> {
    pub(crate) resource: Arc<Resource>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    /// `resource` holds at least `len` elements, and no other buffer has it.
    #[inline]
    pub(crate) fn new(resource: Arc<Resource>, len: usize) -> Self {
        Self {
            resource,
            len,
            element: PhantomData,
        }
    }

    view_methods!(writable);
}

impl<T: Element> AsView for Buffer<T> {
    type Element = T;

    #[inline]
    fn as_view(&self) -> View<'_, T> {
        View::new(Span::of(&self.resource, self.len))
    }
}

impl<T: Element> AsViewMut for Buffer<T> {
    #[inline]
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(Span::of(&self.resource, self.len))
    }
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug("Buffer", self.as_view(), f)
    }
}

/// Calls a function on drop. The mutex only makes it `Sync`.
struct Deleter<F: FnOnce()>(Mutex<Option<F>>);

impl<F: FnOnce()> Drop for Deleter<F> {
    fn drop(&mut self) {
        if let Some(delete) = self.0.get_mut().take() {
            delete();
        }
    }
}

impl Stream {
    /// A buffer of zeros.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.full(len, T::zeroed())
    }

    /// A buffer with `value` in every element.
    pub fn full<T: Element>(&self, len: usize, value: T) -> Result<Buffer<T>> {
        // SAFETY: it is filled before it is returned.
        let mut buffer = unsafe { self.uninit(len) }?;
        self.fill(&mut buffer, value)?;
        Ok(buffer)
    }

    /// A buffer with whatever its memory last held. From a warm cache this makes no driver call.
    ///
    /// # Safety
    /// Each element is written before it is read. In a capture, the graph must be what writes it.
    #[inline]
    pub unsafe fn uninit<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        during("allocate", || {
            Ok(Buffer::new(
                self.allocate(size_in_bytes(T::DTYPE, len)?)?,
                len,
            ))
        })
    }

    /// A buffer over memory that someone else allocated, and that is ready in this stream's order.
    ///
    /// `deleter` runs once, on a thread of gpubridge's, when the buffer has been dropped and the
    /// work that uses it has run. It also runs if this call fails.
    ///
    /// # Safety
    /// `memory` is `len` initialised elements that this device can read and write. Nothing else
    /// writes them, or reads them while queued work writes, until `deleter` runs.
    pub unsafe fn buffer_from_raw<T: Element>(
        &self,
        memory: *mut T,
        len: usize,
        deleter: impl FnOnce() + Send + 'static,
    ) -> Result<Buffer<T>> {
        let deleter = Deleter(Mutex::new(Some(deleter)));
        let resource = Resource::owned_by(self.context(), memory as usize, deleter);
        during("wrapping foreign memory", || {
            self.refuse_capture("the wrapping of foreign memory")?;
            drop(self.submit(&mut [Use::write(&resource)])?);
            size_in_bytes(T::DTYPE, len)?;
            if len > 0 && (memory.is_null() || !memory.is_aligned()) {
                bail!(
                    InvalidArgument,
                    "{memory:p} is not the address of a {}",
                    T::DTYPE
                );
            }
            Ok(())
        })?;
        Ok(Buffer::new(resource, len))
    }
}
