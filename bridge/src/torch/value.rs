//! What libtorch returns.

use std::fmt;
use std::sync::Arc;

use crate::element::{DType, Element};
use crate::error::{Result, bail, during};
use crate::memory::Buffer;
use crate::resource::Resource;
use crate::tensor::{Layout, Tensor};

/// A call's result. As in Python, several results are a [`List`](Self::List), and none is
/// [`None`](Self::None). An argument that is written and then returned is left out.
///
/// It can be passed straight to the next call.
#[derive(Debug)]
#[non_exhaustive]
pub enum Value {
    /// No result, `None`, or an undefined tensor.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int`.
    Int(i64),
    /// A `float`.
    Float(f64),
    /// A `str`.
    Text(String),
    /// A dense tensor on the stream's device.
    Tensor(Output),
    /// A list, a tuple, or several results.
    List(Vec<Value>),
    /// A dictionary's keys and values, in order.
    Dictionary(Vec<(Value, Value)>),
    /// A description of anything else, such as a sparse or complex tensor.
    Unsupported(String),
}

impl Value {
    /// The tensor, as in [`Output::into_tensor`].
    #[inline]
    pub fn into_tensor<T: Element>(self) -> Result<Tensor<Buffer<T>>> {
        match self {
            Self::Tensor(output) => output.into_tensor(),
            other => bail!(
                InvalidArgument,
                "the result is {}, not a tensor",
                other.describe()
            ),
        }
    }

    /// The items of a list of `N`, as in `let [values, indices] = result.into_array()?`.
    pub fn into_array<const N: usize>(self) -> Result<[Self; N]> {
        let other = match self {
            Self::List(items) => match items.try_into() {
                Ok(array) => return Ok(array),
                Err(items) => Self::List(items),
            },
            other => other,
        };
        bail!(
            InvalidArgument,
            "the result is {}, not a list of {N}",
            other.describe()
        )
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::List(items) => format!("a list of {}", items.len()),
            Self::Dictionary(_) => "a dictionary".into(),
            Self::Unsupported(description) => description.clone(),
            other => format!("{other:?}"),
        }
    }
}

/// A tensor that libtorch returned. It keeps its memory alive, and work on it is ordered as on any
/// buffer. If it is a view of an argument, the two are ordered as one.
pub struct Output {
    pub(super) resource: Arc<Resource>,
    pub(super) address: usize,
    pub(super) dtype: DType,
    pub(super) layout: Layout,
    pub(super) is_shared: bool,
}

impl Output {
    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The step along each axis, in elements.
    pub fn strides(&self) -> &[usize] {
        self.layout.strides()
    }

    /// Whether its memory is also an argument's, another result's, or libtorch's own.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// The same memory as a tensor of ours. libtorch may have chosen strides that are not row-major.
    ///
    /// It fails if the elements are not `T`s, or if the memory [is shared](Self::is_shared), since
    /// a [`Buffer`] has one owner.
    #[inline]
    pub fn into_tensor<T: Element>(self) -> Result<Tensor<Buffer<T>>> {
        during("taking a result", || {
            if self.dtype != T::DTYPE {
                bail!(InvalidArgument, "it holds {}, not {}", self.dtype, T::DTYPE);
            }
            if self.is_shared {
                bail!(
                    InvalidArgument,
                    "it shares memory with an argument, another result or libtorch; pass it to `aten::clone` first"
                );
            }
            Ok(Tensor {
                storage: Buffer::new(self.resource, self.layout.extent),
                dtype: self.dtype,
                layout: self.layout,
            })
        })
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = &self.resource.context.name;
        write!(f, "Output({}{:?} on {device})", self.dtype, self.shape())
    }
}
