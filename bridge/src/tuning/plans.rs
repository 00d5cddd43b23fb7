use std::hash::Hash;
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

/// A service whose shapes never repeat must not grow without bound.
const MAX_UNTUNED_PLANS: usize = 4096;

/// A plan, and which of its algorithms to run.
pub struct Chosen<Plan> {
    pub plan: Plan,
    pub algorithm: usize,
    pub is_tuned: bool,
}

pub struct PlanCache<Problem, Plan>(RwLock<Cache<Problem, Plan>>);

struct Cache<Problem, Plan> {
    plans: FxHashMap<Problem, Arc<Chosen<Plan>>>,
    added_since_clearing: usize,
}

impl<Problem, Plan> Default for PlanCache<Problem, Plan> {
    fn default() -> Self {
        Self(RwLock::new(Cache {
            plans: FxHashMap::default(),
            added_since_clearing: 0,
        }))
    }
}

impl<Problem: Hash + Eq, Plan> PlanCache<Problem, Plan> {
    #[inline]
    pub fn get(&self, problem: &Problem, must_be_tuned: bool) -> Option<Arc<Chosen<Plan>>> {
        self.0
            .read()
            .plans
            .get(problem)
            .filter(|chosen| chosen.is_tuned || !must_be_tuned)
            .cloned()
    }

    /// `tuned` is the algorithm that won, if any were timed. Otherwise the first is used.
    pub fn insert(&self, problem: Problem, plan: Plan, tuned: Option<usize>) -> Arc<Chosen<Plan>> {
        let chosen = Arc::new(Chosen {
            plan,
            algorithm: tuned.unwrap_or(0),
            is_tuned: tuned.is_some(),
        });
        let mut cache = self.0.write();
        cache.added_since_clearing += 1;
        if cache.added_since_clearing > MAX_UNTUNED_PLANS {
            cache.plans.retain(|_, chosen| chosen.is_tuned);
            cache.added_since_clearing = 0;
        }
        let entry = cache
            .plans
            .entry(problem)
            .or_insert_with(|| Arc::clone(&chosen));
        if chosen.is_tuned {
            *entry = chosen;
        }
        Arc::clone(entry)
    }
}
