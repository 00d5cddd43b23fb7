//! Work runs as late as it may.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUresult::*, *};

use crate::{Gpu, ok, status};

#[test]
#[ignore = "needs the stand-in"]
fn a_missing_wait_reads_garbage() {
    let gpu = Gpu::open();
    let (writer, reader, data) = (gpu.stream(), gpu.stream(), gpu.alloc(4));
    ok!(cuMemsetD8Async(data, 1, 4, writer));
    let written = gpu.record(writer);
    ok!(cuMemsetD8Async(data, 2, 4, writer));
    assert_eq!(gpu.read(data, reader), [0xde, 0xc0, 0xad, 0xfb]);
    ok!(cuStreamWaitEvent(reader, written, 0));
    assert_eq!(gpu.read(data, reader), [1; 4]);
    assert_eq!(gpu.read(data, writer), [2; 4]);
}

#[test]
#[ignore = "needs the stand-in"]
fn pinned_memory_is_read_late_and_pageable_memory_at_once() {
    let gpu = Gpu::open();
    let (stream, data) = (gpu.stream(), gpu.alloc(2));
    let (mut pinned, mut pageable) = (null_mut(), [1u8]);
    ok!(cuMemHostAlloc(&mut pinned, 1, 0));
    // SAFETY: one byte was allocated, and the stand-in runs work only inside its calls.
    let set_pinned = |value| unsafe { pinned.cast::<u8>().write(value) };
    set_pinned(1);
    ok!(cuMemcpyAsync(data, pinned as u64, 1, stream));
    ok!(cuMemcpyAsync(data + 1, pageable.as_ptr() as u64, 1, stream));
    set_pinned(2);
    pageable.fill(2);
    assert_eq!(gpu.read(data, stream), [2, 1]);
}

#[test]
#[ignore = "needs the stand-in"]
fn the_second_poll_makes_progress() {
    let gpu = Gpu::open();
    let stream = gpu.stream();
    let event = gpu.record(stream);
    assert_eq!(status!(cuEventQuery(event)), CUDA_ERROR_NOT_READY);
    assert_eq!(
        status!(cuEventElapsedTime_v2(&mut 0.0, event, event)),
        CUDA_ERROR_NOT_READY
    );
    ok!(cuEventQuery(event));
    gpu.record(stream);
    assert_eq!(status!(cuStreamQuery(stream)), CUDA_ERROR_NOT_READY);
    ok!(cuStreamQuery(stream));
}

#[test]
#[ignore = "needs the stand-in"]
fn the_legacy_stream_waits_only_for_blocking_streams() {
    let gpu = Gpu::open();
    let (mut blocking, data) = (null_mut(), gpu.alloc(2));
    ok!(cuStreamCreate(&mut blocking, 0));
    ok!(cuMemsetD8Async(data, 0, 2, null_mut()));
    ok!(cuMemsetD8Async(data, 1, 1, blocking));
    ok!(cuMemsetD8Async(data + 1, 1, 1, gpu.stream()));
    assert_eq!(gpu.read(data, null_mut()), [1, 0]);
}

#[test]
#[ignore = "needs the stand-in"]
fn huge_fills_and_shifted_copies_keep_their_bytes() {
    let gpu = Gpu::open();
    const BYTES: usize = 20 << 30;
    let (stream, from, to) = (gpu.stream(), gpu.alloc(BYTES), gpu.alloc(BYTES));
    ok!(cuMemsetD32Async(from, 0x0403_0201, BYTES / 4, stream));
    ok!(cuMemsetD16Async(from + 2, 0x0908, 1, stream));
    ok!(cuMemcpyAsync(to, from + 1, BYTES - 1, stream));
    assert_eq!(gpu.read(to, stream), [2, 8, 9, 1, 2]);
    assert_eq!(gpu.read(to + (1 << 20) - 2, stream), [4, 1, 2, 3]);
    assert_eq!(gpu.read(to + BYTES as u64 - 5, stream), [1, 2, 3, 4, 0xfb]);
    ok!(cuMemsetD2D32Async(from, 8, 0, 1, 2, stream));
    assert_eq!(
        gpu.read(from, stream),
        [0, 0, 0, 0, 1, 2, 3, 4, 0, 0, 0, 0, 1]
    );
}
