//! The pool's promises.

use std::panic::catch_unwind;
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use gpubridge_host_math::{parallel_for, threads};

/// Runs `body` in a fresh process with a pool of `size`, where no other test can borrow a worker.
fn with_own_pool(size: &str, body: impl FnOnce()) {
    const CHILD: &str = "GPUBRIDGE_TEST_OWN_POOL";
    if std::env::var_os(CHILD).is_some() {
        thread::spawn(|| {
            thread::sleep(Duration::from_secs(120));
            println!("the pool hangs");
            std::process::exit(1);
        });
        return body();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .envs([(CHILD, "1"), ("GPUBRIDGE_HOST_THREADS", size)])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{report}"
    );
}

fn assert_each_index_runs_once(count: usize) {
    let calls: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
    parallel_for(count, &|index| _ = calls[index].fetch_add(1, SeqCst));
    assert!(calls.iter().all(|calls| calls.load(SeqCst) == 1));
}

/// Returns only if every thread of the pool turns up.
fn on_every_thread(body: impl Fn() + Sync) {
    let barrier = Barrier::new(threads());
    parallel_for(threads(), &|_| {
        barrier.wait();
        body();
    });
}

#[test]
fn each_index_runs_once() {
    for count in (0..70).chain([1000, 100_003]) {
        assert_each_index_runs_once(count);
    }
}

#[test]
fn calls_nest_and_come_from_many_threads() {
    with_own_pool("5", || {
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    (0..200).for_each(|round| {
                        parallel_for(round % 9, &|index| assert_each_index_runs_once(index * 7))
                    })
                });
            }
        });
    });
}

#[test]
fn sleeping_workers_wake() {
    with_own_pool("4", || {
        assert_eq!(threads(), 4);
        // The pauses straddle the moment when workers stop polling.
        for micros in (0..300).chain([20_000]) {
            on_every_thread(|| ());
            thread::sleep(Duration::from_micros(micros));
        }
    });
}

#[test]
fn one_thread_means_the_caller_alone() {
    with_own_pool("1", || {
        let caller = thread::current().id();
        parallel_for(1000, &|_| assert_eq!(thread::current().id(), caller));
    });
}

#[test]
fn a_size_of_zero_means_the_default() {
    with_own_pool("0", || {
        assert_eq!(threads(), thread::available_parallelism().unwrap().get())
    });
}

#[test]
fn a_stuck_job_blocks_neither_other_callers_nor_exit() {
    with_own_pool("3", || {
        static STUCK: Barrier = Barrier::new(4);
        thread::spawn(|| {
            on_every_thread(|| {
                STUCK.wait();
                loop {
                    thread::yield_now();
                }
            });
        });
        STUCK.wait();
        assert_each_index_runs_once(1000);
    });
}

#[test]
fn a_workers_panic_reaches_the_caller_and_spares_the_pool() {
    with_own_pool("3", || {
        let caller = thread::current().id();
        let outcome = catch_unwind(|| {
            on_every_thread(|| assert!(thread::current().id() == caller, "a worker failed"))
        });
        assert_eq!(
            outcome.unwrap_err().downcast_ref(),
            Some(&"a worker failed")
        );
        on_every_thread(|| ());
    });
}

#[test]
fn a_panic_waits_for_bodies_that_still_borrow_from_the_caller() {
    with_own_pool("2", || {
        let (caller, finished) = (thread::current().id(), AtomicBool::new(false));
        let outcome = catch_unwind(|| {
            on_every_thread(|| {
                assert_ne!(thread::current().id(), caller);
                thread::sleep(Duration::from_millis(200));
                finished.store(true, SeqCst);
            });
        });
        assert!(outcome.is_err() && finished.load(SeqCst));
    });
}

#[test]
fn a_panic_skips_the_rest_of_an_endless_loop() {
    with_own_pool("3", || {
        assert!(catch_unwind(|| parallel_for(usize::MAX, &|_| panic!())).is_err())
    });
}

#[cfg(target_os = "linux")]
#[test]
fn idle_workers_sleep() {
    with_own_pool("3", || {
        on_every_thread(|| ());
        let is_sleeping_worker = |task: &std::fs::DirEntry| {
            let stat = std::fs::read_to_string(task.path().join("stat")).unwrap();
            stat.contains("(gpubridge-cpu") && stat.contains(") S ")
        };
        let tasks = || {
            std::fs::read_dir("/proc/self/task")
                .unwrap()
                .map(Result::unwrap)
        };
        // If they never do, the process's deadline fails the test.
        while tasks().filter(is_sleeping_worker).count() < 2 {
            thread::sleep(Duration::from_millis(1));
        }
    });
}
