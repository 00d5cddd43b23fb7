//! Runtime choice of the vector instructions that plain loops compile to.

/// Runs `body` with the widest vectors that this CPU has.
///
/// Only inlined code benefits, so mark `body` and all that it calls `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorised(body: impl FnOnce()) {
    struct Body<F>(F);

    impl<F: FnOnce()> pulp::WithSimd for Body<F> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: pulp::Simd>(self, _: S) {
            (self.0)();
        }
    }

    pulp::Arch::new().dispatch(Body(body));
}
