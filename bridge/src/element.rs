//! The types that buffers hold.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

use crate::error::{Result, bail};

/// Plain data that a buffer can hold: every bit pattern is a value.
pub trait Element: Pod + Send + Sync + sealed::Sealed {
    /// The type's name at run time.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($variant:ident $element:ident $name:literal,)+) => {
        /// An element type at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($element), "`")] $variant,)+
        }

        impl DType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The size of one element, in bytes.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$element>(),)+ }
            }

            /// The name in messages and signatures, such as `bf16`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }
        }

        $(
            impl sealed::Sealed for $element {}
            impl Element for $element {
                const DTYPE: DType = DType::$variant;
            }
        )+
    };
}

// In the order of `gpubridge_dtype`.
elements! {
    Bool Bool "bool",
    I8 i8 "i8",
    U8 u8 "u8",
    I16 i16 "i16",
    U16 u16 "u16",
    I32 i32 "i32",
    U32 u32 "u32",
    I64 i64 "i64",
    U64 u64 "u64",
    F8E4M3 F8E4M3 "f8e4m3",
    F8E5M2 F8E5M2 "f8e5m2",
    F16 f16 "f16",
    BF16 bf16 "bf16",
    F32 f32 "f32",
    F64 f64 "f64",
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A C++ `bool` in memory. Unlike Rust's, it may hold any byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(u8);

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

/// The bits of an 8-bit float with four exponent bits and no infinities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct F8E4M3(pub u8);

/// The bits of an 8-bit float with five exponent bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct F8E5M2(pub u8);

/// The size of `len` elements, if memory can be that large.
#[inline]
pub(crate) fn size_in_bytes(dtype: DType, len: usize) -> Result<usize> {
    match len.checked_mul(dtype.size()) {
        Some(bytes) if bytes <= isize::MAX as usize => Ok(bytes),
        _ => bail!(
            InvalidArgument,
            "{len} elements of {dtype} overflow a size in bytes"
        ),
    }
}
