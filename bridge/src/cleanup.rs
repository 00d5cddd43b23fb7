//! Destructors that may block or run users' code, kept off the thread that dropped the last handle.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, RwLock};

use crate::workers::Workers;

// A few threads, so that one slow deleter does not hold up the rest.
static CLEANERS: LazyLock<Arc<Workers>> = LazyLock::new(|| Workers::new("gpubridge-drop", 4));
static EXITING: AtomicBool = AtomicBool::new(false);
/// Each running destructor holds this for reading.
static RUNNING: RwLock<()> = RwLock::new(());

static UNFINISHED: Mutex<usize> = Mutex::new(0);
static ALL_FINISHED: Condvar = Condvar::new();

/// Counts a destructor from when it is queued until it has run.
struct Unfinished;

impl Unfinished {
    fn new() -> Self {
        *UNFINISHED.lock() += 1;
        Self
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let mut count = UNFINISHED.lock();
        *count -= 1;
        if *count == 0 {
            ALL_FINISHED.notify_all();
        }
    }
}

/// Lets queued destructors give their memory back. Bounded, since one may be waiting for the caller.
pub fn wait_for_queued() {
    const PATIENCE: Duration = Duration::from_millis(250);
    ALL_FINISHED.wait_while_for(&mut UNFINISHED.lock(), |count| *count > 0, PATIENCE);
}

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
        let value = (self.0.take(), Unfinished::new());
        CLEANERS.spawn(Box::new(move || unless_exiting(|| drop(value))));
    }
}

/// Runs `cleanup`, and holds an exit back for it. During an exit, leaks it instead.
pub fn unless_exiting(cleanup: impl FnOnce()) {
    let _running = RUNNING.read_recursive();
    if EXITING.load(Ordering::SeqCst) {
        std::mem::forget(cleanup);
    } else {
        cleanup();
    }
}

extern "C" fn stop() {
    if !EXITING.swap(true, Ordering::SeqCst) {
        // Bounded, since a destructor may be waiting for a device that never finishes.
        drop(RUNNING.try_write_for(Duration::from_secs(2)));
    }
}

/// Keeps cleanup from racing with the C++ static destructors that exist so far. Exit handlers run
/// newest first, so this is called again whenever code has been loaded.
pub fn stop_before_exit_handlers() {
    // SAFETY: the handler uses only statics that are never destroyed.
    unsafe { libc::atexit(stop) };
}

/// A static in a C++ function gets its exit handler on first use, after ours, and unloading its
/// code while that runs would crash. Only the exiting thread's own destructors come earlier still.
extern "C" fn stop_when_main_ends() {
    struct Stop;
    impl Drop for Stop {
        fn drop(&mut self) {
            stop();
        }
    }
    thread_local!(static STOP: Stop = const { Stop });
    // SAFETY: neither call has any condition. They differ if another thread loads this as a library.
    if unsafe { libc::gettid() == libc::getpid() } {
        STOP.with(|_| ());
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = stop_when_main_ends;
