use std::fmt;
use std::ptr::NonNull;

use super::Buffer;
use super::view::{AsView, AsViewMut, View, ViewMut, debug, view_methods};
use crate::device::Device;
use crate::element::{Element, size_in_bytes};
use crate::error::{Result, during};
use crate::host::host_fill;
use crate::order::Access;
use crate::pending::{Pending, Policy};
use crate::resource::Resource;

/// Host memory that a device reaches directly, so that copies need no staging.
///
/// It goes wherever a [`Buffer`] does, except into a graph. The host's access waits for the queued
/// work that would race with it.
///
/// ```
/// # let device = gpubridge::Device::open("host")?;
/// # let stream = device.stream()?;
/// let mut pinned = device.pinned::<f32>(2)?;
/// stream.copy(&stream.full(2, 1.5)?, &mut pinned)?;
/// assert_eq!(pinned.as_slice()?, [1.5, 1.5]);
/// # Ok::<(), gpubridge::Error>(())
/// ```
pub struct PinnedBuffer<T>(Buffer<T>);

impl Device {
    /// Pinned host memory, zeroed.
    pub fn pinned<T: Element>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        during("allocating pinned memory", || {
            let bytes = size_in_bytes(T::DTYPE, len)?;
            let resource = Resource::allocate(&self.0.pinned, bytes, None)?;
            // SAFETY: the memory is the host's, of this size, and no work is using it.
            unsafe { host_fill(resource.address, 0, 1, bytes) };
            Ok(PinnedBuffer(Buffer::new(resource, len)))
        })
    }
}

impl<T: Element> PinnedBuffer<T> {
    view_methods!(writable);

    fn elements(&self, access: Access) -> Result<NonNull<[T]>> {
        self.0.resource.wait(access)?;
        let first = NonNull::new(self.as_ptr().cast_mut()).unwrap_or(NonNull::dangling());
        Ok(NonNull::slice_from_raw_parts(first, self.len()))
    }

    /// Blocks until queued writes have run.
    pub fn as_slice(&self) -> Result<&[T]> {
        // SAFETY: no write is queued, and another needs `&mut self`, since no graph can hold this.
        Ok(unsafe { self.elements(Access::Read)?.as_ref() })
    }

    /// Blocks until queued reads and writes have run.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        // SAFETY: no use is queued, and another needs a borrow of `self`.
        Ok(unsafe { self.elements(Access::Write)?.as_mut() })
    }

    /// Resolves when the work that is queued on it has run, after which the two above do not block.
    pub fn idle(&self) -> Pending<()> {
        let points = self.0.resource.usage.lock().outstanding(Access::Write);
        let (context, awaited) = (self.0.resource.context, points.clone());
        let (pending, job) = Pending::new(Policy::AnyThread, move || {
            awaited
                .iter()
                .try_for_each(|point| point.wait())
                .and(context.check())
        });
        // Each point passes the job on to the next.
        points
            .into_iter()
            .fold(job, |job, point| Box::new(move || point.then(job)))();
        pending
    }
}

impl<T: Element> AsView for PinnedBuffer<T> {
    type Element = T;

    fn as_view(&self) -> View<'_, T> {
        self.0.as_view()
    }
}

impl<T: Element> AsViewMut for PinnedBuffer<T> {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        self.0.as_view_mut()
    }
}

impl<T: Element> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug("PinnedBuffer", self.as_view(), f)
    }
}
