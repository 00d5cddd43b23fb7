//! Counts, the log, holds and injected failures.

use std::thread;

use cudarc::driver::sys::{CUresult::*, *};
use cudarc::driver::{CudaContext, DriverError};
use gpubridge_standin::{Hold, Kernel, Scope, Work};

use crate::{Gpu, launch, ok, status};

/// Waits on a held stream of `device` from another thread, and calls `wake` once that blocks.
fn blocked_wait(
    gpu: &Gpu,
    device: usize,
    wake: impl FnOnce(&mut Option<Hold>),
) -> Result<(), DriverError> {
    let stream = CudaContext::new(device)?.new_stream()?;
    let mut hold = Some(gpu.standin.hold(stream.cu_stream() as u64));
    let event = stream.record_event(None)?;
    assert!((0..3).all(|_| !event.is_complete()));
    thread::scope(|scope| {
        let waiter = scope.spawn(|| stream.synchronize());
        while gpu.standin.live().blocked_waits == 0 && !waiter.is_finished() {
            thread::yield_now();
        }
        assert!(!waiter.is_finished());
        wake(&mut hold);
        waiter.join().unwrap()
    })
}

#[test]
#[ignore = "needs the stand-in"]
fn a_release_or_a_fault_wakes_a_blocked_wait() {
    let gpu = Gpu::open();
    assert_eq!(blocked_wait(&gpu, 0, |hold| *hold = None), Ok(()));
    assert!(!gpu.standin.primary_context_active(1));
    let faulted = blocked_wait(&gpu, 1, |_| gpu.standin.fault(1, 700));
    assert_eq!(faulted, Err(DriverError(CUDA_ERROR_ILLEGAL_ADDRESS)));
    gpu.context.synchronize().unwrap();
}

#[test]
#[ignore = "needs the stand-in"]
fn launches_are_counted_and_logged_unless_discarded() {
    let gpu = Gpu::open();
    let (stream, data, (_, kernel)) = (gpu.stream(), gpu.alloc(1), gpu.kernel());
    gpu.standin.reset_calls(Scope::Thread);
    for discard in [true, false] {
        gpu.standin.discard(discard);
        assert_eq!(launch(kernel, 64, 16, stream, data), CUDA_SUCCESS);
    }
    let calls = gpu.standin.calls(Scope::Thread);
    assert_eq!((calls.total(), calls.of("cuLaunchKernel")), (2, 2));
    assert_eq!(gpu.standin.take_log(), []);

    ok!(cuStreamSynchronize(stream));
    let log = gpu.standin.take_log_of(stream as u64);
    let expected = Kernel {
        name: "touch".into(),
        grid: [3, 1, 1],
        block: [64, 1, 1],
        shared_bytes: 16,
        arguments: vec![data, 7],
    };
    assert_eq!(log.len(), 1);
    assert_eq!(log[0].work, Work::Kernel(expected));
}

#[test]
#[ignore = "needs the stand-in"]
fn an_injected_failure_happens_once() {
    let gpu = Gpu::open();
    let alloc = || status!(cuMemAlloc_v2(&mut 0, 8));
    gpu.standin.fail_nth(Scope::Thread, 2, 2);
    assert_eq!(
        [alloc(), alloc(), alloc()],
        [CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_SUCCESS]
    );
    gpu.standin.fail_next(Scope::Process, "cuMemAlloc", 999);
    gpu.stream();
    assert_eq!([alloc(), alloc()], [CUDA_ERROR_UNKNOWN, CUDA_SUCCESS]);
    let live = gpu.standin.live();
    assert_eq!((live.allocations, live.bytes, live.streams), (3, 24, 1));
}
