//! The process's compute pool.
//!
//! A caller works on its own job and waits only for indices that a worker has already begun, so it
//! finishes even when every worker is stuck in another job. A rayon pool cannot promise that to a
//! thread outside it. Workers are detached and the pool is never dropped: exit has nothing to join.

use std::any::Any;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, LazyLock, Once};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// How long a thread polls before it sleeps: enough to bridge back-to-back calls.
const SPIN: Duration = Duration::from_micros(100);

/// A claim takes this fraction of a thread's share of what is left. Long runs at first keep tiny
/// bodies off the shared counter, and short ones at the end let the threads finish together.
const CLAIM_DIVISOR: usize = 4;

/// How many threads share a [`parallel_for`], the caller included.
///
/// This is `GPUBRIDGE_HOST_THREADS` if that holds a positive integer when first asked, and
/// otherwise what the process's affinity mask and cgroup allow.
pub fn threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| {
        std::env::var("GPUBRIDGE_HOST_THREADS")
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .or_else(|| thread::available_parallelism().ok())
            .map_or(1, NonZero::get)
    });
    *THREADS
}

/// Calls `body` once with each index below `count`, on this thread and on any idle workers.
///
/// Any thread may call it, and so may `body`. Indices are handed out in rising order, but nothing
/// promises that two run at once, so a body must never wait for a higher index.
///
/// # Panics
///
/// If a body panics, indices not yet handed out are skipped, and the first panic resumes here
/// once every running body has returned.
pub fn parallel_for(count: usize, body: &(dyn Fn(usize) + Sync)) {
    let helpers = count.min(threads()).saturating_sub(1);
    if helpers == 0 {
        return (0..count).for_each(body);
    }
    let job = Arc::new(Job {
        // SAFETY: only the lifetime changes, and this call outlasts every use: see `Job::body`.
        body: unsafe { std::mem::transmute::<&(dyn Fn(usize) + Sync), Body>(body) },
        count,
        next: AtomicUsize::new(0),
        unfinished: AtomicUsize::new(count),
        panic: Mutex::new(None),
        finished: Condvar::new(),
    });
    POOL.post(&job, helpers);
    job.work();
    POOL.withdraw(&job);
    if let Some(payload) = job.wait() {
        resume_unwind(payload);
    }
}

type Body = *const (dyn Fn(usize) + Sync);

struct Job {
    /// Alive while `unfinished` is above zero, because the caller waits for that.
    body: Body,
    count: usize,
    /// The first unclaimed index.
    next: AtomicUsize,
    unfinished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    /// Waited on with `panic`'s lock.
    finished: Condvar,
}

// SAFETY: `body` stands for a shared reference to a `Sync` closure; the other fields are `Send`.
unsafe impl Send for Job {}
// SAFETY: as above; the other fields are `Sync`.
unsafe impl Sync for Job {}

impl Job {
    /// Runs indices until none is left to claim.
    fn work(&self) {
        let divisor = threads().saturating_mul(CLAIM_DIVISOR);
        let end_of_run = |start: usize| start + ((self.count - start) / divisor).max(1);
        let claim = |start| (start < self.count).then(|| end_of_run(start));
        let mut done = 0;
        while let Ok(start) = self.next.fetch_update(Relaxed, Relaxed, claim) {
            let indices = start..end_of_run(start);
            done += indices.len();
            // SAFETY: the claimed indices count as unfinished until this function ends.
            let body = unsafe { &*self.body };
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| indices.for_each(body))) {
                done += self.count - self.next.swap(self.count, Relaxed);
                match &mut *self.panic.lock() {
                    first @ None => *first = Some(payload),
                    // Its destructor could panic too, and unwind past the wait that guards `body`.
                    Some(_) => std::mem::forget(payload),
                }
            }
        }
        if done > 0 && self.unfinished.fetch_sub(done, AcqRel) == done {
            let _lock = self.panic.lock();
            self.finished.notify_one();
        }
    }

    /// Waits until no body is running or left to run, and returns the first panic.
    fn wait(&self) -> Option<Box<dyn Any + Send>> {
        let finished = || self.unfinished.load(Acquire) == 0;
        spin_until(finished);
        let mut panic = self.panic.lock();
        self.finished.wait_while(&mut panic, |_| !finished());
        panic.take()
    }
}

struct Pool {
    started: Once,
    /// Jobs that may have unclaimed indices, oldest first.
    jobs: Mutex<Vec<Arc<Job>>>,
    /// Counts every job ever posted, so that idle workers poll without taking the lock.
    posted: AtomicUsize,
    wake: Condvar,
}

static POOL: Pool = Pool {
    started: Once::new(),
    jobs: Mutex::new(Vec::new()),
    posted: AtomicUsize::new(0),
    wake: Condvar::new(),
};

impl Pool {
    fn post(&'static self, job: &Arc<Job>, helpers: usize) {
        self.started.call_once(|| {
            for index in 1..threads() {
                let worker = thread::Builder::new().name(format!("gpubridge-cpu{index}"));
                // Callers do whatever workers do not, so a limit on threads costs only speed.
                if worker.spawn(|| self.serve()).is_err() {
                    break;
                }
            }
        });
        self.jobs.lock().push(Arc::clone(job));
        self.posted.fetch_add(1, Relaxed);
        for _ in 0..helpers {
            if !self.wake.notify_one() {
                break;
            }
        }
    }

    fn withdraw(&self, job: &Arc<Job>) {
        self.jobs.lock().retain(|other| !Arc::ptr_eq(other, job));
    }

    fn serve(&self) {
        loop {
            self.next_job().work();
        }
    }

    fn next_job(&self) -> Arc<Job> {
        let mut drowsy = false;
        loop {
            let mut jobs = self.jobs.lock();
            if let Some(job) = jobs.iter().find(|job| job.next.load(Relaxed) < job.count) {
                return Arc::clone(job);
            }
            if drowsy {
                self.wake.wait(&mut jobs);
                drowsy = false;
            } else {
                let seen = self.posted.load(Relaxed);
                drop(jobs);
                drowsy = !spin_until(|| self.posted.load(Relaxed) != seen);
            }
        }
    }
}

/// Polls `ready` for at most [`SPIN`], and returns whether it came true.
fn spin_until(ready: impl Fn() -> bool) -> bool {
    let mut deadline = None;
    loop {
        for _ in 0..256 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        let now = Instant::now();
        if now >= *deadline.get_or_insert(now + SPIN) {
            return false;
        }
        // The thread that we wait for may need this core.
        thread::yield_now();
    }
}
