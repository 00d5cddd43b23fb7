//! The Rust types that an op can be given.

use super::frame::{Frame, Given};
use super::outputs::{Bounded, Returned};
use crate::element::{DType, Element};
use crate::error::Result;
use crate::memory::{AsView, AsViewMut};
use crate::operand::{Operand, for_each_scalar, for_each_tuple};
use crate::order::Access;
use crate::tensor::Tensor;

/// An argument of an op.
///
/// | C++ parameter | Rust argument |
/// |---|---|
/// | `In<T>` | `&buffer`, `&tensor`, a view, `Arc<Buffer<T>>` |
/// | `Out<T>`, `InOut<T>` | `&mut buffer`, `&mut tensor`, a mutable view, `Buffer<T>` |
/// | `BoundedOut<T>`, `Returned<T>` | a [`Bounded`] or [`Returned`], or `&mut` of one |
/// | `HostIn<T>`, `HostOut<T>` | `&[T]`, `&mut [T]`, `Box<[T]>` |
/// | a number, `bool` | exactly that type; `usize` is `size_t` |
/// | `std::string_view`, `std::string` | `&str`, `String` |
/// | `std::optional<P>` | an argument for `P`, an `Option` of one, or `()` |
/// | `List<P>` | an array or `Vec` of arguments for `P` |
pub trait Arg {
    #[doc(hidden)]
    fn pass<'a>(&'a mut self, frame: &mut Frame<'a>) -> Result<()>;
}

/// All of an op's arguments: a tuple, or where they are known only at run time, a `Vec` of
/// `Box<dyn Arg>`.
pub trait Args {
    #[doc(hidden)]
    fn count(&self) -> usize;
    #[doc(hidden)]
    fn pass_all<'a>(&'a mut self, frame: &mut Frame<'a>) -> Result<()>;
}

/// Implements [`Arg`] from what each type gives.
macro_rules! arguments {
    ($([$($generics:tt)*] $argument:ty, |$this:ident| $given:expr;)+) => {$(
        impl<$($generics)*> Arg for $argument {
            #[inline]
            fn pass<'a>(&'a mut self, frame: &mut Frame<'a>) -> Result<()> {
                let $this = self;
                frame.push($given)
            }
        }
    )+};
}

fn host<'a, T: Element>(elements: *const T, len: usize, access: Access) -> Given<'a> {
    Given::Host {
        address: elements as usize,
        len,
        dtype: T::DTYPE,
        access,
    }
}

arguments! {
    [O: Operand] O, |this| Given::buffer::<O::Element>(this.operand());
    [O: Operand] Tensor<O>, |this| Given::tensor::<O::Element>(this.storage.operand(), this.dtype, &this.layout)?;
    [B: AsView] &Tensor<B>, |this| Given::tensor::<B::Element>((this.storage.as_view().span, Access::Read), this.dtype, &this.layout)?;
    [B: AsViewMut] &mut Tensor<B>, |this| Given::tensor::<B::Element>((this.storage.as_view_mut().span, Access::Write), this.dtype, &this.layout)?;
    [T: Element] Bounded<T>, |this| Given::Bounded { elements: this.elements.as_view().span, length: this.length.as_view().span, dtype: T::DTYPE };
    [T: Element] Returned<T>, |this| Given::Returned(&mut this.slot);
    [T: Element] &[T], |this| host(this.as_ptr(), this.len(), Access::Read);
    [T: Element] &Vec<T>, |this| host(this.as_ptr(), this.len(), Access::Read);
    [T: Element, const N: usize] &[T; N], |this| host(this.as_ptr(), N, Access::Read);
    [T: Element] &mut [T], |this| host(this.as_mut_ptr(), this.len(), Access::Write);
    [T: Element] &mut Vec<T>, |this| host(this.as_mut_ptr(), this.len(), Access::Write);
    [T: Element, const N: usize] &mut [T; N], |this| host(this.as_mut_ptr(), N, Access::Write);
    [T: Element] Box<[T]>, |this| host(this.as_mut_ptr(), this.len(), Access::Write);
    [] &str, |this| Given::Text(this);
    [] String, |this| Given::Text(this);
    [] (), |_this| Given::Absent;
}

macro_rules! scalar {
    ($scalar:ty, $dtype:ident) => {
        arguments! {
            [] $scalar, |this| Given::Scalar { address: std::ptr::from_mut(this) as usize, dtype: DType::$dtype };
        }
    };
}
for_each_scalar!(scalar);

macro_rules! forward {
    ($([$($generics:tt)*] $pointer:ty;)+) => {$(
        impl<$($generics)*> Arg for $pointer {
            #[inline]
            fn pass<'a>(&'a mut self, frame: &mut Frame<'a>) -> Result<()> {
                (**self).pass(frame)
            }
        }
    )+};
}

forward! {
    [T: Element] &mut Bounded<T>;
    [T: Element] &mut Returned<T>;
    [] Box<dyn Arg + '_>;
    [] Box<dyn Arg + Send + '_>;
}

impl<A: Arg> Arg for Option<A> {
    #[inline]
    fn pass<'a>(&'a mut self, frame: &mut Frame<'a>) -> Result<()> {
        match self {
            Some(argument) => argument.pass(frame),
            None => frame.push(Given::Absent),
        }
    }
}

impl<A: Arg, const N: usize> Arg for [A; N] {
    fn pass<'a>(&'a mut self, frame: &mut Frame<'a>) -> Result<()> {
        frame.push_list(self)
    }
}

impl<A: Arg> Arg for Vec<A> {
    fn pass<'a>(&'a mut self, frame: &mut Frame<'a>) -> Result<()> {
        frame.push_list(self)
    }
}

impl<A: Arg + ?Sized> Args for Vec<Box<A>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn pass_all<'a>(&'a mut self, frame: &mut Frame<'a>) -> Result<()> {
        self.iter_mut()
            .try_for_each(|argument| A::pass(argument, frame))
    }
}

macro_rules! tuple {
    ($($index:tt $arg:ident)*) => {
        impl<$($arg: Arg),*> Args for ($($arg,)*) {
            #[inline]
            fn count(&self) -> usize {
                <[usize]>::len(&[$($index),*])
            }

            #[inline]
            fn pass_all<'a>(&'a mut self, _frame: &mut Frame<'a>) -> Result<()> {
                $(self.$index.pass(_frame)?;)*
                Ok(())
            }
        }
    };
}
for_each_tuple!(tuple);
