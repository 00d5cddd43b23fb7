//! Runs jobs when a stream reaches a point.
//!
//! A thread waits on the stream's events for as long as any job is waiting. A driver's host
//! functions would not do: they never run after a fault, and a future built on one would hang.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use super::{Point, Timeline};
use crate::workers::{Job, Workers, run_contained};

// A thread for each watched stream, so that a slow stream delays no other's futures.
static WATCHERS: LazyLock<Arc<Workers>> =
    LazyLock::new(|| Workers::new("gpubridge-watch", usize::MAX));

#[derive(Default)]
pub(super) struct Watchlist {
    /// By sequence, then by arrival.
    jobs: BTreeMap<(u64, u64), Job>,
    arrivals: u64,
    is_watched: bool,
}

impl Point {
    /// Runs `job` once this point has been reached or the device is lost. The job is brief.
    pub fn then(&self, job: Job) {
        let mut list = self.timeline.watchlist.lock();
        list.arrivals += 1;
        let key = (self.sequence, list.arrivals);
        list.jobs.insert(key, job);
        if !std::mem::replace(&mut list.is_watched, true) {
            drop(list);
            let timeline = Arc::clone(&self.timeline);
            WATCHERS.spawn(Box::new(move || timeline.watch()));
        }
    }
}

impl Timeline {
    fn watch(&self) {
        let mut is_lost = false;
        loop {
            let mut list = self.watchlist.lock();
            let Some(first) = list.jobs.first_entry() else {
                list.is_watched = false;
                return;
            };
            let sequence = first.key().0;
            if is_lost || self.is_known_complete(sequence) {
                let job = first.remove();
                drop(list);
                // On a lost device this returns once the stream has stopped touching memory.
                let _ = self.wait(sequence);
                run_contained(job);
            } else {
                drop(list);
                // One event at a time, since a job for an earlier one may still arrive.
                is_lost = self.wait(self.next_incomplete().min(sequence)).is_err();
            }
        }
    }
}
