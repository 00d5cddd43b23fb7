use std::fmt;

use crate::error::{Result, bail};
use crate::memory::{AsView, Buffer, Span};
use crate::operand::Operand;
use crate::order::Access;

/// Symmetric 64-bit words that are only ever accessed atomically, so any PE may update them at any
/// time. An op or a kernel takes `&signals`.
pub struct Signals(pub(super) Buffer<u64>);

/// One word of [`Signals`].
#[derive(Clone, Copy)]
pub struct Signal<'a>(pub(super) Span<'a>);

impl Signals {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one at `index`.
    #[inline]
    pub fn at(&self, index: usize) -> Result<Signal<'_>> {
        if index >= self.len() {
            bail!(
                InvalidArgument,
                "there is no signal {index} among {}",
                self.len()
            );
        }
        Ok(Signal(self.0.slice(index..=index)?.span))
    }
}

impl Operand for &Signals {
    type Element = u64;

    // Atomic accesses need no order, and ordering a signal after a wait for it would deadlock.
    fn operand(&mut self) -> (Span<'_>, Access) {
        (self.0.as_view().span, Access::Read)
    }
}

impl fmt::Debug for Signals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Signals").field(&self.len()).finish()
    }
}

impl fmt::Debug for Signal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signal({:#x})", self.0.address)
    }
}

/// An atomic change to a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update {
    /// Replaces it.
    Set(u64),
    /// Adds, wrapping round. `Add(0)` only reads.
    Add(u64),
    /// Bitwise and.
    And(u64),
    /// Bitwise or.
    Or(u64),
    /// Bitwise exclusive or.
    Xor(u64),
    /// Replaces it if it is as expected.
    CompareExchange {
        /// What it must hold.
        expected: u64,
        /// What it then gets.
        new: u64,
    },
}

impl Update {
    /// A request's operation, value and expected value.
    #[inline]
    pub(super) fn encode(self) -> (u32, u64, u64) {
        match self {
            Self::Set(value) => (0, value, 0),
            Self::Add(value) => (1, value, 0),
            Self::And(value) => (2, value, 0),
            Self::Or(value) => (3, value, 0),
            Self::Xor(value) => (4, value, 0),
            Self::CompareExchange { expected, new } => (5, new, expected),
        }
    }
}

/// What a signal is waited for to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Until {
    /// `== value`
    Equal(u64),
    /// `!= value`
    NotEqual(u64),
    /// `>= value`
    AtLeast(u64),
    /// `<= value`
    AtMost(u64),
}

impl Until {
    #[inline]
    pub(super) fn encode(self) -> (u32, u64) {
        match self {
            Self::Equal(value) => (0, value),
            Self::NotEqual(value) => (1, value),
            Self::AtLeast(value) => (2, value),
            Self::AtMost(value) => (3, value),
        }
    }
}
