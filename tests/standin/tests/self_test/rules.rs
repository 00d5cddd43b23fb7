//! What is rejected, and what is reported as a violation.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUresult::*, *};

use crate::{Gpu, launch, ok, status};

#[test]
#[ignore = "needs the stand-in"]
fn bad_ranges_and_launches_are_rejected() {
    let gpu = Gpu::open();
    let (stream, data, (module, kernel)) = (gpu.stream(), gpu.alloc(8), gpu.kernel());
    assert_eq!(
        status!(cuMemsetD8Async(data, 0, 9, stream)),
        CUDA_ERROR_INVALID_VALUE
    );
    assert_eq!(
        status!(cuMemsetD32Async(data + 2, 0, 1, stream)),
        CUDA_ERROR_INVALID_VALUE
    );
    assert!(gpu.standin.last_rejection().unwrap().contains("aligned"));
    let absent = status!(cuModuleGetFunction(
        &mut null_mut(),
        module,
        c"touc".as_ptr()
    ));
    assert_eq!(absent, CUDA_ERROR_NOT_FOUND);
    assert_eq!(
        launch(kernel, 1025, 0, stream, data),
        CUDA_ERROR_INVALID_VALUE
    );
    assert_eq!(
        launch(kernel, 32, 50_000, stream, data),
        CUDA_ERROR_INVALID_VALUE
    );
    let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    ok!(cuFuncSetAttribute(kernel, limit, 50_000));
    assert_eq!(launch(kernel, 32, 50_000, stream, data), CUDA_SUCCESS);
}

#[test]
#[ignore = "needs the stand-in"]
fn the_right_context_must_be_current() {
    let gpu = Gpu::open();
    let (stream, (_, kernel)) = (gpu.stream(), gpu.kernel());
    let event = gpu.record(stream);
    let mut other = null_mut();
    ok!(cuCtxCreate_v4(&mut other, null_mut(), 0, 0));
    assert_eq!(launch(kernel, 1, 0, stream, 0), CUDA_ERROR_INVALID_HANDLE);
    assert_eq!(
        status!(cuEventRecord(event, gpu.stream())),
        CUDA_ERROR_INVALID_HANDLE
    );
    ok!(cuCtxDestroy_v2(other));
    ok!(cuCtxSetCurrent(null_mut()));
    assert_eq!(launch(kernel, 1, 0, stream, 0), CUDA_ERROR_INVALID_CONTEXT);
}

#[test]
#[ignore = "needs the stand-in"]
fn a_wait_or_an_unjoined_fork_spoils_a_capture() {
    let gpu = Gpu::open();
    let (stream, fork, data) = (gpu.stream(), gpu.stream(), gpu.alloc(1));
    let end = || status!(cuStreamEndCapture(stream, &mut null_mut()));
    gpu.begin_capture(stream);
    assert_eq!(
        status!(cuStreamSynchronize(stream)),
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
    );
    assert_eq!(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    for (join, outcome) in [
        (false, CUDA_ERROR_STREAM_CAPTURE_UNJOINED),
        (true, CUDA_SUCCESS),
    ] {
        gpu.begin_capture(stream);
        ok!(cuStreamWaitEvent(fork, gpu.record(stream), 0));
        ok!(cuMemsetD8Async(data, 0, 1, fork));
        if join {
            ok!(cuStreamWaitEvent(stream, gpu.record(fork), 0));
        }
        assert_eq!(end(), outcome);
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn freeing_what_a_graph_needs_is_a_violation() {
    let gpu = Gpu::open();
    let (stream, data, (module, kernel)) = (gpu.stream(), gpu.alloc(1), gpu.kernel());
    let (mut graph, mut exec) = (null_mut(), null_mut());
    gpu.begin_capture(stream);
    ok!(cuMemsetD8Async(data, 5, 1, stream));
    assert_eq!(launch(kernel, 1, 0, stream, data), CUDA_SUCCESS);
    ok!(cuStreamEndCapture(stream, &mut graph));
    ok!(cuGraphInstantiateWithFlags(&mut exec, graph, 0));
    ok!(cuGraphDestroy(graph));
    assert_ne!(gpu.read(data, stream), [5]);
    ok!(cuGraphLaunch(exec, stream));
    assert_eq!(gpu.read(data, stream), [5]);

    ok!(cuMemFree_v2(data));
    gpu.expect_violation("live graph");
    ok!(cuModuleUnload(module));
    gpu.expect_violation("unloaded");
}

#[test]
#[ignore = "needs the stand-in"]
fn early_and_double_frees_are_violations() {
    let gpu = Gpu::open();
    let (stream, data, mut pinned) = (gpu.stream(), gpu.alloc(1), null_mut());
    ok!(cuMemHostAlloc(&mut pinned, 1, 0));
    ok!(cuMemcpyAsync(pinned as u64, data, 1, stream));
    ok!(cuMemFreeHost(pinned));
    gpu.expect_violation("queued work");
    ok!(cuMemFree_v2(data));
    assert_eq!(status!(cuMemFree_v2(data)), CUDA_ERROR_INVALID_VALUE);
    gpu.expect_violation("freed twice");
    assert_eq!(launch(gpu.kernel().1, 1, 0, stream, data), CUDA_SUCCESS);
    gpu.expect_violation("argument 0 of touch");
    assert_eq!(
        status!(cuDevicePrimaryCtxRelease_v2(1)),
        CUDA_ERROR_INVALID_CONTEXT
    );
    gpu.expect_violation("more often");
}

#[test]
#[ignore = "needs the stand-in"]
fn an_untaken_violation_fails_the_process() {
    let gpu = Gpu::open();
    const CHILD: &str = "STANDIN_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        let data = gpu.alloc(1);
        ok!(cuMemFree_v2(data));
        status!(cuMemFree_v2(data));
        return;
    }
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "an_untaken_violation"])
        .env(CHILD, "1")
        .output()
        .unwrap();
    assert_eq!(child.status.code(), Some(70));
    assert!(String::from_utf8_lossy(&child.stderr).contains("violation: cuMemFree"));
}
