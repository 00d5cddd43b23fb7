//! Waits for the next connection or message, and loses none if the wait is abandoned.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::Result;

pub struct Inbox<T> {
    state: Mutex<State<T>>,
    filled: Condvar,
}

struct State<T> {
    /// Only one is asked for at a time, so a fast sender cannot use up memory.
    is_requested: bool,
    arrived: Option<Result<T>>,
    wakers: Vec<Waker>,
}

impl<T> Inbox<T> {
    pub fn new() -> Arc<Self> {
        let state = State {
            is_requested: false,
            arrived: None,
            wakers: Vec::new(),
        };
        Arc::new(Self {
            state: Mutex::new(state),
            filled: Condvar::new(),
        })
    }

    pub fn deliver(&self, item: Result<T>) {
        let mut state = self.state.lock();
        state.arrived = Some(item);
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        self.filled.notify_all();
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// What fills an inbox.
pub trait Source<T>: Sync {
    fn inbox(&self) -> &Inbox<T>;
    /// Has the next item delivered.
    fn request(&self) -> Result<()>;
}

/// The next connection or message: `.await` it, or [`wait`](Self::wait). If this is dropped, as by a
/// timeout, what arrives is kept for the next one.
#[must_use = "nothing is received until this is awaited"]
pub struct Next<'a, T>(pub(super) &'a dyn Source<T>);

impl<T> Next<'_, T> {
    fn take(&self, state: &mut MutexGuard<'_, State<T>>) -> Option<Result<T>> {
        if !std::mem::replace(&mut state.is_requested, true)
            && let Err(error) = MutexGuard::unlocked(state, || self.0.request())
        {
            MutexGuard::unlocked(state, || self.0.inbox().deliver(Err(error)));
        }
        state.arrived.take().inspect(|_| state.is_requested = false)
    }

    /// Blocks this thread until it is there.
    pub fn wait(self) -> Result<T> {
        let inbox = self.0.inbox();
        let mut state = inbox.state.lock();
        loop {
            if let Some(item) = self.take(&mut state) {
                return item;
            }
            // Another thread may have taken the item that this one asked for.
            if state.is_requested {
                inbox.filled.wait(&mut state);
            }
        }
    }
}

impl<T> Future for Next<'_, T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let mut state = self.0.inbox().state.lock();
        loop {
            if let Some(item) = self.take(&mut state) {
                return Poll::Ready(item);
            }
            if state.is_requested {
                break;
            }
        }
        // Waking the others early is harmless, and keeps abandoned waits from piling up.
        let stale = (state.wakers.len() >= 1024).then(|| std::mem::take(&mut state.wakers));
        if !state
            .wakers
            .iter()
            .any(|waker| waker.will_wake(context.waker()))
        {
            state.wakers.push(context.waker().clone());
        }
        drop(state);
        stale.into_iter().flatten().for_each(Waker::wake);
        Poll::Pending
    }
}

impl<T> fmt::Debug for Next<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Next")
    }
}
