//! Destructors that may block or run users' code, kept off the thread that dropped the last handle.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::time::Duration;

use parking_lot::RwLock;

use crate::workers::Workers;

// A few threads, so that one slow deleter does not hold up the rest.
static CLEANERS: LazyLock<Arc<Workers>> = LazyLock::new(|| Workers::new("gpubridge-drop", 4));
static EXITING: AtomicBool = AtomicBool::new(false);
/// Each running destructor holds this for reading.
static RUNNING: RwLock<()> = RwLock::new(());

/// Drops its value on a cleanup thread.
pub struct Deferred<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Deferred<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send + 'static> Deref for Deferred<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("the value is taken only on drop")
    }
}

impl<T: Send + 'static> Drop for Deferred<T> {
    fn drop(&mut self) {
        static FIRST: Once = Once::new();
        FIRST.call_once(stop_before_exit_handlers);
        let value = self.0.take();
        CLEANERS.spawn(Box::new(move || {
            let _running = RUNNING.read_recursive();
            if EXITING.load(Ordering::SeqCst) {
                std::mem::forget(value);
            } else {
                drop(value);
            }
        }));
    }
}

/// Keeps cleanup from racing with the C++ static destructors that exist so far. Exit handlers run
/// newest first, so this is called again whenever code has been loaded.
pub fn stop_before_exit_handlers() {
    extern "C" fn stop() {
        if !EXITING.swap(true, Ordering::SeqCst) {
            // Bounded, since a destructor may be waiting for a device that never finishes.
            drop(RUNNING.try_write_for(Duration::from_secs(2)));
        }
    }
    // SAFETY: the handler uses only statics that are never destroyed.
    unsafe { libc::atexit(stop) };
}
