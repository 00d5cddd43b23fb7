//! What all ranks do together.

use super::arguments::{check_gathered, check_rank, check_reducible, part_of};
use super::{Communicator, Reduction};
use crate::element::Element;
use crate::error::{Result, bail, during};
use crate::ffi::collectives::{Collective, CollectiveKind as Kind};
use crate::memory::{AsView, AsViewMut, Span, check_lengths};
use crate::resource::Use;
use crate::stream::Stream;

#[inline]
fn collective<T: Element>(kind: Kind, from: Span<'_>, to: Span<'_>, len: usize) -> Collective {
    Collective {
        kind,
        from: from.address,
        to: to.address,
        len,
        bytes: len * size_of::<T>(),
        dtype: T::DTYPE as u32,
        reduction: 0,
        root: 0,
    }
}

#[inline]
fn reducing(mut request: Collective, reduction: Reduction) -> Result<Collective> {
    check_reducible(request.dtype)?;
    request.reduction = reduction as u32;
    Ok(request)
}

impl Communicator {
    /// Gives every rank the elements that `root` has.
    pub fn broadcast<T: Element>(
        &self,
        stream: &Stream,
        data: &mut impl AsViewMut<Element = T>,
        root: usize,
    ) -> Result<()> {
        let data = data.as_view_mut().span;
        during("broadcast", || {
            let mut request = collective::<T>(Kind::Broadcast, data, data, data.len);
            request.root = root.try_into().unwrap_or(i32::MAX);
            check_rank(request.root, self.size())?;
            self.submit(stream, &request, data, data)
        })
    }

    /// Gives every rank, in `to`, each rank's `from` in order of rank.
    pub fn all_gather<T: Element>(
        &self,
        stream: &Stream,
        from: &impl AsView<Element = T>,
        to: &mut impl AsViewMut<Element = T>,
    ) -> Result<()> {
        let (from, to) = (from.as_view().span, to.as_view_mut().span);
        during("all_gather", || {
            check_gathered(from.len, to.len, self.size())?;
            let request = collective::<T>(Kind::AllGather, from, to, from.len);
            self.submit(stream, &request, from, to)
        })
    }

    /// Cuts `from` into a part for each rank, and gives each rank, in `to`, its part from every
    /// rank in order.
    pub fn all_to_all<T: Element>(
        &self,
        stream: &Stream,
        from: &impl AsView<Element = T>,
        to: &mut impl AsViewMut<Element = T>,
    ) -> Result<()> {
        let (from, to) = (from.as_view().span, to.as_view_mut().span);
        during("all_to_all", || {
            check_lengths(from.len, to.len)?;
            let part = part_of(from.len, self.size())?;
            let request = collective::<T>(Kind::AllToAll, from, to, part);
            self.submit(stream, &request, from, to)
        })
    }

    /// Combines all ranks' elements, in place.
    ///
    /// NCCL rounds to the elements' type after each step, and cannot reduce 16-bit integers.
    pub fn all_reduce<T: Element>(
        &self,
        stream: &Stream,
        data: &mut impl AsViewMut<Element = T>,
        reduction: Reduction,
    ) -> Result<()> {
        let data = data.as_view_mut().span;
        during("all_reduce", || {
            let request = collective::<T>(Kind::AllReduce, data, data, data.len);
            self.submit(stream, &reducing(request, reduction)?, data, data)
        })
    }

    /// Combines all ranks' `from`, cuts that into a part for each rank, and gives each its own.
    pub fn reduce_scatter<T: Element>(
        &self,
        stream: &Stream,
        from: &impl AsView<Element = T>,
        to: &mut impl AsViewMut<Element = T>,
        reduction: Reduction,
    ) -> Result<()> {
        let (from, to) = (from.as_view().span, to.as_view_mut().span);
        during("reduce_scatter", || {
            let part = part_of(from.len, self.size())?;
            if part != to.len {
                bail!(
                    InvalidArgument,
                    "each rank gets {part} elements, but the destination has {}",
                    to.len
                );
            }
            let request = collective::<T>(Kind::ReduceScatter, from, to, part);
            self.submit(stream, &reducing(request, reduction)?, from, to)
        })
    }

    fn submit(
        &self,
        stream: &Stream,
        request: &Collective,
        from: Span<'_>,
        to: Span<'_>,
    ) -> Result<()> {
        self.link.status.check_known()?;
        if let Some(setting) = &self.missing_for_graphs
            && stream.refuse_capture("a collective").is_err()
        {
            bail!(
                NotCapturable,
                "ranks whose graphs disagree could overrun each other's buffers; start them with {setting}, or vouch for them with `Options::trust_graphs`"
            );
        }
        let submission = stream.submit_for_peers(&mut [
            Use::read(from.resource),
            Use::write(to.resource),
            Use::write(&self.turn),
        ])?;
        if request.len == 0 {
            return Ok(());
        }
        submission.mark_earlier_work()?;
        // SAFETY: the submission holds the request's memory until the work is queued or aborted.
        let queued = self
            .link
            .call(|native| unsafe { native.submit(submission.native(), request) });
        if queued.is_err() && self.link.status.check_known().is_err() {
            self.link.wait_for_abort();
        }
        submission.finish_for_peers();
        queued
    }
}
