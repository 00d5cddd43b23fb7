//! From ordinary host memory to a device.

use std::collections::VecDeque;

use super::copy::check_lengths;
use super::staging::{CHUNK, Slot, TRANSFERS};
use super::{AsViewMut, Buffer, Span};
use crate::element::Element;
use crate::error::{Result, during};
use crate::host::host_copy;
use crate::order::Access;
use crate::pending::{Pending, Policy};
use crate::resource::Use;
use crate::stream::Stream;

const UPLOAD: &str = "a transfer from the host";

impl Stream {
    /// A buffer with a copy of `data`, which has been read when this returns.
    ///
    /// Up to 16 MiB it returns without waiting for the device, as long as staging slots are free.
    /// Beyond that it blocks while the first parts go; [`upload_vec`](Self::upload_vec) never does.
    pub fn upload<T: Element>(&self, data: &[T]) -> Result<Buffer<T>> {
        during("upload", || self.refuse_capture(UPLOAD))?;
        // SAFETY: the upload writes all of it.
        let mut buffer = unsafe { self.uninit(data.len()) }?;
        self.upload_into(data, &mut buffer)?;
        Ok(buffer)
    }

    /// Like [`upload`](Self::upload), into a buffer of the same length.
    pub fn upload_into<T: Element>(
        &self,
        data: &[T],
        target: &mut impl AsViewMut<Element = T>,
    ) -> Result<()> {
        let target = target.as_view_mut().span;
        during("upload", || {
            check_lengths(data.len(), target.len)?;
            self.upload_bytes(bytemuck::cast_slice(data), target)
        })
    }

    /// Uploads in the background, so that an async task does not wait for staging.
    pub fn upload_vec<T: Element>(&self, data: Vec<T>) -> Result<Pending<Buffer<T>>> {
        during("upload", || self.refuse_capture(UPLOAD))?;
        let stream = self.device().transfer_stream()?;
        let (pending, job) = Pending::new(Policy::AnyThread, move || stream.upload(&data));
        TRANSFERS.spawn(job);
        Ok(pending)
    }

    fn upload_bytes(&self, data: &[u8], target: Span<'_>) -> Result<()> {
        self.refuse_capture(UPLOAD)?;
        self.check_own(target.resource)?;
        if data.is_empty() || self.try_write_directly(data, target) {
            return self.context().check();
        }
        let (device, size) = (self.device().0, data.len().min(CHUNK));
        let (first, hold) = self.first_slot(size, Use::write(target.resource))?;
        let (mut first, mut in_flight) = (Some(first), VecDeque::<Slot>::new());
        for (index, chunk) in data.chunks(CHUNK).enumerate() {
            let slot = match first.take() {
                None => device.next_slot(size, hold, in_flight.len())?,
                first => first,
            };
            let slot = slot
                .or_else(|| in_flight.pop_front())
                .expect("a slot is in flight");
            let staged = slot.span();
            staged.resource.wait(Access::Write)?;
            // SAFETY: no work is using the slot, which holds a chunk.
            unsafe { host_copy(staged.address, chunk.as_ptr() as usize, chunk.len()) };
            let to = target.address + index * CHUNK;
            let submission =
                self.submit(&mut [Use::read(staged.resource), Use::write(target.resource)])?;
            // SAFETY: the submission holds the slot and the target, which is as long as `data`.
            submission.queue(|native| unsafe { native.copy(to, staged.address, chunk.len()) })?;
            // An event now, so that the slot's next user does not also wait for later work.
            submission.finish();
            in_flight.push_back(slot);
        }
        Ok(())
    }

    /// Where the device's memory is the host's and no work is using it, this thread does the copy.
    fn try_write_directly(&self, data: &[u8], target: Span<'_>) -> bool {
        if !self.context().description.uses_host_memory {
            return false;
        }
        // The lock keeps a graph from being replayed over the memory meanwhile.
        let usage = target.resource.usage.lock();
        let is_free = usage.is_free_for(None, false);
        if is_free {
            // SAFETY: nothing else can use the target, which is as long as `data`.
            unsafe { host_copy(target.address, data.as_ptr() as usize, data.len()) };
        }
        is_free
    }
}
