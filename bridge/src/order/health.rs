//! Failures of queued work that leave the device usable, such as a collective whose peer has died.
//!
//! Such work goes on to produce garbage, and nobody knows until it has run. So memory and streams
//! remember what they depend on, work passes that from its inputs to its outputs, and each wait ends
//! by asking whether any of it has failed.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::Result;

pub trait Health: Send + Sync {
    fn check(&self) -> Result<()>;
    /// Whether it has ended well, and can be forgotten.
    fn is_settled(&self) -> bool;
}

#[derive(Clone, Default)]
pub struct Dependencies(SmallVec<[Arc<dyn Health>; 1]>);

impl Dependencies {
    #[inline]
    pub fn add(&mut self, health: &Arc<dyn Health>) {
        if !self.0.iter().any(|known| Arc::ptr_eq(known, health)) {
            self.add_new(health);
        }
    }

    #[cold]
    fn add_new(&mut self, health: &Arc<dyn Health>) {
        if !health.is_settled() {
            self.0.retain(|known| !known.is_settled());
            self.0.push(Arc::clone(health));
        }
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|health| self.add(health));
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.0.iter().try_for_each(|health| health.check())
    }
}
