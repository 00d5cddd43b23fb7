use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use crate::element::Element;
use crate::error::{Result, bail};
use crate::resource::Resource;

/// A range of elements within an allocation, with no type and no access rights.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(crate) resource: &'a Arc<Resource>,
    pub(crate) address: usize,
    pub(crate) len: usize,
}

impl<'a> Span<'a> {
    #[inline]
    pub(crate) fn of(resource: &'a Arc<Resource>, len: usize) -> Self {
        Self {
            resource,
            address: resource.address,
            len,
        }
    }

    #[inline]
    fn slice<T>(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            bail!(
                InvalidArgument,
                "the range {start}..{end} is not within {} elements",
                self.len
            );
        }
        Ok(Self {
            address: self.address + start * size_of::<T>(),
            len: end - start,
            ..self
        })
    }

    fn cast<From: Element, To: Element>(self) -> Result<Self> {
        let (bytes, width) = (self.len * size_of::<From>(), size_of::<To>());
        if !bytes.is_multiple_of(width) || !self.address.is_multiple_of(width) {
            bail!(
                InvalidArgument,
                "{bytes} bytes at {:#x} are not whole, aligned elements of {}",
                self.address,
                To::DTYPE
            );
        }
        Ok(Self {
            len: bytes / width,
            ..self
        })
    }
}

/// A shared borrow of part of a buffer, like `&[T]`.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub(crate) span: Span<'a>,
    element: PhantomData<&'a [T]>,
}

/// An exclusive borrow of part of a buffer, like `&mut [T]`.
///
/// Streams are ordered by whole buffers, so work on two parts of one buffer does not overlap.
///
/// ```
/// # let stream = gpubridge::Device::open("host")?.stream()?;
/// let mut buffer = stream.upload(&[1, 2, 0, 0])?;
/// let (front, mut back) = buffer.split_at_mut(2)?;
/// stream.copy(&front, &mut back)?;
/// assert_eq!(stream.download(&buffer.slice(1..)?)?.wait()?, [2, 1, 2]);
/// # Ok::<(), gpubridge::Error>(())
/// ```
pub struct ViewMut<'a, T> {
    pub(crate) span: Span<'a>,
    element: PhantomData<&'a mut [T]>,
}

/// Memory that queued work can read: a buffer, a view, or a reference to one.
pub trait AsView {
    /// What it holds.
    type Element: Element;
    /// All of it.
    fn as_view(&self) -> View<'_, Self::Element>;
}

/// Memory that queued work can write.
pub trait AsViewMut: AsView {
    /// All of it.
    fn as_view_mut(&mut self) -> ViewMut<'_, Self::Element>;
}

impl<'a, T: Element> View<'a, T> {
    #[inline]
    pub(crate) fn new(span: Span<'a>) -> Self {
        Self {
            span,
            element: PhantomData,
        }
    }

    /// A part of it.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.span.slice::<T>(range).map(Self::new)
    }

    /// The same bytes as elements of another type.
    pub fn cast<U: Element>(self) -> Result<View<'a, U>> {
        self.span.cast::<T, U>().map(View::new)
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    #[inline]
    pub(crate) fn new(span: Span<'a>) -> Self {
        Self {
            span,
            element: PhantomData,
        }
    }

    /// The same bytes as elements of another type.
    pub fn cast<U: Element>(self) -> Result<ViewMut<'a, U>> {
        self.span.cast::<T, U>().map(ViewMut::new)
    }
}

/// The inherent methods of whatever implements `AsView`, so that callers need no import.
macro_rules! view_methods {
    (sized) => {
        /// The number of elements.
        #[inline]
        pub fn len(&self) -> usize {
            self.as_view().span.len
        }

        /// Whether it has no elements.
        #[inline]
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// The device's address of the first element. See [`Stream::with_raw`](crate::Stream::with_raw).
        #[inline]
        pub fn as_ptr(&self) -> *const T {
            self.as_view().span.address as *const T
        }
    };
    (writable) => {
        $crate::memory::view::view_methods!(sized);

        /// Borrows a part of it.
        pub fn slice(
            &self,
            range: impl std::ops::RangeBounds<usize>,
        ) -> $crate::Result<$crate::View<'_, T>> {
            self.as_view().slice(range)
        }

        /// Borrows a part of it for writing.
        pub fn slice_mut(
            &mut self,
            range: impl std::ops::RangeBounds<usize>,
        ) -> $crate::Result<$crate::ViewMut<'_, T>> {
            self.slice(range)
                .map(|part| $crate::ViewMut::new(part.span))
        }

        /// Borrows the elements before `middle`, and the rest, for writing.
        pub fn split_at_mut(
            &mut self,
            middle: usize,
        ) -> $crate::Result<($crate::ViewMut<'_, T>, $crate::ViewMut<'_, T>)> {
            let (front, back) = (self.slice(..middle)?, self.slice(middle..)?);
            Ok((
                $crate::ViewMut::new(front.span),
                $crate::ViewMut::new(back.span),
            ))
        }
    };
}
pub(super) use view_methods;

impl<T: Element> View<'_, T> {
    view_methods!(sized);
}

impl<T: Element> ViewMut<'_, T> {
    view_methods!(writable);
}

impl<T: Element> AsView for View<'_, T> {
    type Element = T;

    #[inline]
    fn as_view(&self) -> View<'_, T> {
        *self
    }
}

impl<T: Element> AsView for ViewMut<'_, T> {
    type Element = T;

    #[inline]
    fn as_view(&self) -> View<'_, T> {
        View::new(self.span)
    }
}

impl<T: Element> AsViewMut for ViewMut<'_, T> {
    #[inline]
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.span)
    }
}

macro_rules! forward_as_view {
    ($($pointer:ty),+) => {$(
        impl<B: AsView> AsView for $pointer {
            type Element = B::Element;

            #[inline]
            fn as_view(&self) -> View<'_, B::Element> {
                B::as_view(self)
            }
        }
    )+};
}

forward_as_view!(&B, &mut B, Arc<B>);

impl<B: AsViewMut> AsViewMut for &mut B {
    #[inline]
    fn as_view_mut(&mut self) -> ViewMut<'_, B::Element> {
        B::as_view_mut(self)
    }
}

pub(super) fn debug<T: Element>(
    name: &str,
    view: View<'_, T>,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    write!(
        f,
        "{name}({} x {} on {})",
        view.len(),
        T::DTYPE,
        view.span.resource.context.name
    )
}

impl<T: Element> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug("View", *self, f)
    }
}

impl<T: Element> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug("ViewMut", self.as_view(), f)
    }
}
