//! What kernels' and ops' arguments have in common.

use std::sync::Arc;

use crate::element::Element;
use crate::memory::{AsView, AsViewMut, Buffer, Span, View, ViewMut};
use crate::order::Access;

/// Device memory as an argument. Its type says whether the work may write it: `&mut`, a
/// [`ViewMut`] and a [`Buffer`] by value may be written; `&`, a [`View`] and an `Arc` may not.
pub trait Operand {
    /// What it holds.
    type Element: Element;

    #[doc(hidden)]
    fn operand(&mut self) -> (Span<'_>, Access);
}

macro_rules! operands {
    ($([$($generics:tt)+] $operand:ty => $element:ty, $view:ident, $access:ident;)+) => {$(
        impl<$($generics)+> Operand for $operand {
            type Element = $element;

            #[inline]
            fn operand(&mut self) -> (Span<'_>, Access) {
                (Self::$view(self).span, Access::$access)
            }
        }
    )+};
}

operands! {
    [B: AsView] &B => B::Element, as_view, Read;
    [B: AsView] Arc<B> => B::Element, as_view, Read;
    [T: Element] View<'_, T> => T, as_view, Read;
    [B: AsViewMut] &mut B => B::Element, as_view_mut, Write;
    [T: Element] Buffer<T> => T, as_view_mut, Write;
    [T: Element] ViewMut<'_, T> => T, as_view_mut, Write;
}

/// Calls a macro with each scalar type and the name of its `DType`.
macro_rules! for_each_scalar {
    ($each:ident) => {
        $each!(bool, Bool);
        $each!(i8, I8);
        $each!(u8, U8);
        $each!(i16, I16);
        $each!(u16, U16);
        $each!(i32, I32);
        $each!(u32, U32);
        $each!(i64, I64);
        $each!(u64, U64);
        $each!(isize, I64);
        $each!(usize, U64);
        $each!($crate::F8E4M3, F8E4M3);
        $each!($crate::F8E5M2, F8E5M2);
        $each!(half::f16, F16);
        $each!(half::bf16, BF16);
        $each!(f32, F32);
        $each!(f64, F64);
    };
}
pub(crate) use for_each_scalar;

/// Calls a macro with the indices and type names of each tuple of up to 24 items.
macro_rules! for_each_tuple {
    ($each:ident) => {
        for_each_tuple!($each [] 0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L 12 M 13 N 14 O 15 P 16 Q 17 R 18 S 19 T 20 U 21 V 22 W 23 X);
    };
    ($each:ident [$($done:tt)*]) => {
        $each!($($done)*);
    };
    ($each:ident [$($done:tt)*] $index:tt $name:ident $($rest:tt)*) => {
        $each!($($done)*);
        for_each_tuple!($each [$($done)* $index $name] $($rest)*);
    };
}
pub(crate) use for_each_tuple;
