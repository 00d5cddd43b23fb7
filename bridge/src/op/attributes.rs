use std::ffi::CString;
use std::fmt;
use std::sync::Arc;

use crate::abi::{self, Value};
use crate::context::Context;
use crate::element::{DType, Element};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::memory::{AsView, Buffer};
use crate::resource::Resource;
use crate::tensor::{Layout, Tensor};

/// The named values and weights that a plugin's instance is made from.
///
/// ```
/// use gpubridge::{Attributes, Tensor};
/// # let stream = gpubridge::Device::open("host")?.stream()?;
/// let attributes = Attributes::new()
///     .set("epsilon", 1e-5)
///     .set("mode", "fast")
///     .set("strides", [8, 16, 32])
///     .bytes("engine", b"\x00\x01".to_vec())
///     .weight("gamma", Tensor::new(stream.zeros::<f32>(6)?, [2, 3])?);
/// # Ok::<(), gpubridge::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Attributes(Vec<(String, Result<Attribute>)>);

/// A number, `bool` or string, or an array, slice or `Vec` of one of those.
pub struct Attribute {
    contents: Contents,
    is_list: bool,
}

enum Contents {
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Strings(Vec<String>),
    Bytes(Vec<u8>),
    Weight(Box<Weight>),
}

/// Device memory that an instance keeps and only reads: a [`Buffer`], an `Arc` of one to share it,
/// or a [`Tensor`] of either.
pub struct Weight {
    pub(crate) resource: Arc<Resource>,
    pub(crate) dtype: DType,
    pub(crate) layout: Result<Layout>,
    /// Keeps `Arc::get_mut` from handing out write access.
    _owner: Box<dyn Send + Sync>,
}

/// What [`Attributes::set`] takes.
pub trait IntoAttribute {
    #[doc(hidden)]
    fn into_attribute(self) -> Result<Attribute>;
}

/// One value of an attribute.
pub trait Item: Sized {
    fn contents(items: impl Iterator<Item = Self>) -> Result<Attribute>;
}

macro_rules! items {
    ($variant:ident, $convert:expr, $($item:ty),+) => {$(
        impl Item for $item {
            fn contents(items: impl Iterator<Item = Self>) -> Result<Attribute> {
                let contents = Contents::$variant(items.map($convert).collect::<Result<_>>()?);
                Ok(Attribute { contents, is_list: true })
            }
        }

        impl IntoAttribute for $item {
            fn into_attribute(self) -> Result<Attribute> {
                Ok(Attribute { is_list: false, ..Self::contents(std::iter::once(self))? })
            }
        }
    )+};
}

fn float(value: impl Into<f64>) -> Result<f64> {
    Ok(value.into())
}

fn integer<T: TryInto<i64> + fmt::Display + Copy>(value: T) -> Result<i64> {
    value.try_into().map_err(|_| {
        Error::new(
            ErrorKind::InvalidArgument,
            format!("{value} does not fit in an i64"),
        )
    })
}

items!(
    Integers, integer, bool, i8, u8, i16, u16, i32, u32, i64, u64, isize, usize
);
items!(Floats, float, f32, f64);
items!(Strings, |value| Ok(value.to_string()), &str, String);

impl<T: Item> IntoAttribute for Vec<T> {
    fn into_attribute(self) -> Result<Attribute> {
        T::contents(self.into_iter())
    }
}

impl<T: Item, const N: usize> IntoAttribute for [T; N] {
    fn into_attribute(self) -> Result<Attribute> {
        T::contents(self.into_iter())
    }
}

impl<T: Item + Clone> IntoAttribute for &[T] {
    fn into_attribute(self) -> Result<Attribute> {
        T::contents(self.iter().cloned())
    }
}

impl<T: Element> From<Tensor<Arc<Buffer<T>>>> for Weight {
    fn from(
        Tensor {
            storage,
            dtype,
            layout,
        }: Tensor<Arc<Buffer<T>>>,
    ) -> Self {
        let layout = layout
            .check_within(storage.as_view().span, size_of::<T>(), dtype)
            .map(|()| layout);
        Self {
            resource: Arc::clone(&storage.resource),
            dtype,
            layout,
            _owner: Box::new(storage),
        }
    }
}

impl<T: Element> From<Tensor<Buffer<T>>> for Weight {
    fn from(
        Tensor {
            storage,
            dtype,
            layout,
        }: Tensor<Buffer<T>>,
    ) -> Self {
        Tensor {
            storage: Arc::new(storage),
            dtype,
            layout,
        }
        .into()
    }
}

impl<T: Element> From<Arc<Buffer<T>>> for Weight {
    fn from(buffer: Arc<Buffer<T>>) -> Self {
        let (resource, layout) = (
            Arc::clone(&buffer.resource),
            Layout::contiguous(&[buffer.len()]),
        );
        Self {
            resource,
            dtype: T::DTYPE,
            layout,
            _owner: Box::new(buffer),
        }
    }
}

impl<T: Element> From<Buffer<T>> for Weight {
    fn from(buffer: Buffer<T>) -> Self {
        Arc::new(buffer).into()
    }
}

impl Attributes {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a number, `bool` or string, or a list of one of those. A later value replaces an
    /// earlier one of the same name.
    pub fn set(self, name: &str, value: impl IntoAttribute) -> Self {
        self.with(name, value.into_attribute())
    }

    /// Sets bytes, such as a serialised engine.
    pub fn bytes(self, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.with(
            name,
            Ok(Attribute {
                contents: Contents::Bytes(bytes.into()),
                is_list: false,
            }),
        )
    }

    /// Sets a weight, which is contiguous.
    pub fn weight(self, name: &str, weight: impl Into<Weight>) -> Self {
        self.with(
            name,
            Ok(Attribute {
                contents: Contents::Weight(Box::new(weight.into())),
                is_list: false,
            }),
        )
    }

    fn with(mut self, name: &str, attribute: Result<Attribute>) -> Self {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.into(), attribute));
        self
    }

    pub(super) fn first_name(&self) -> Option<&str> {
        self.0.first().map(|(name, _)| name.as_str())
    }

    pub(super) fn weights(&self) -> impl Iterator<Item = (&str, &Weight)> {
        self.0.iter().filter_map(
            |(name, attribute)| match &attribute.as_ref().ok()?.contents {
                Contents::Weight(weight) => Some((name.as_str(), &**weight)),
                _ => None,
            },
        )
    }

    pub(super) fn check_weights_are_on(&self, context: &Context) -> Result<()> {
        for (name, Weight { resource, .. }) in self.weights() {
            if !resource.is_usable_on(context) {
                bail!(
                    InvalidArgument,
                    "attribute `{name}` should be on {}, but is on {}",
                    context.name,
                    resource.context.name
                );
            }
        }
        Ok(())
    }

    /// Drops what only the constructor reads. The weights do not move.
    pub(super) fn keep_only_weights(&mut self) {
        self.0.retain(|(_, attribute)| {
            matches!(
                attribute,
                Ok(Attribute {
                    contents: Contents::Weight(_),
                    ..
                })
            )
        });
    }

    /// Calls `read` with them as C sees them.
    pub(super) fn lend<T>(&self, read: impl FnOnce(&[abi::Attribute]) -> Result<T>) -> Result<T> {
        // Moving these moves nothing that is pointed to.
        let (mut names, mut texts, mut raw) = (Vec::new(), Vec::<Vec<Value>>::new(), Vec::new());
        for (name, attribute) in &self.0 {
            let named = |error: &Error| {
                Error::new(
                    error.kind(),
                    format!("attribute `{name}`: {}", error.message()),
                )
            };
            let Attribute { contents, is_list } = attribute.as_ref().map_err(named)?;
            let (kind, value) = match contents {
                Contents::Integers(list) => (abi::INTEGERS, Value::slice(list, DType::I64)),
                Contents::Floats(list) => (abi::FLOATS, Value::slice(list, DType::F64)),
                Contents::Bytes(bytes) => (abi::BYTES, Value::slice(bytes, DType::U8)),
                Contents::Strings(list) => {
                    let each = texts.push_mut(
                        list.iter()
                            .map(|text| Value::slice(text.as_bytes(), DType::U8))
                            .collect(),
                    );
                    (abi::STRINGS, Value::slice(each, DType::U8))
                }
                Contents::Weight(weight) => match weight.layout.as_ref().map_err(named)? {
                    layout if layout.is_contiguous => (
                        abi::WEIGHT,
                        Value::shaped(weight.resource.address, weight.dtype, layout),
                    ),
                    _ => bail!(
                        InvalidArgument,
                        "attribute `{name}`: a weight must be contiguous"
                    ),
                },
            };
            let Ok(name) = CString::new(name.as_str()) else {
                bail!(
                    InvalidArgument,
                    "attribute {name:?}: a name cannot hold a NUL"
                );
            };
            raw.push(abi::Attribute {
                name: names.push_mut(name).as_ptr(),
                kind,
                is_list: (*is_list).into(),
                value,
            });
        }
        read(&raw)
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set()
            .entries(self.0.iter().map(|(name, _)| name))
            .finish()
    }
}
