//! What XLA's platforms do besides passing the rest of the suite.

use gpubridge::ErrorKind::{InvalidArgument, NotCapturable, Unsupported};
use gpubridge::{Device, Stream};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};

pub fn cases() -> Vec<Case> {
    let shared = [
        case!(the_stream_is_xlas_own),
        case!(stream_executor_code_runs_unchanged),
        case!(buffers_pass_both_ways_in_order),
        case!(graphs_and_ops_stay_with_their_device),
    ];
    let on = |platform| shared.clone().map(|case| case.only(platform));
    let own = [
        case!(work_has_run_when_a_call_returns).only("xla-host"),
        case!(a_graph_cannot_hold_the_host_stream).only("xla-host"),
        case!(auto_is_never_xla).only("xla-host"),
        #[cfg(feature = "torch")]
        case!(libtorch_is_not_bound_to_tensorflows_stubs).only("xla-host"),
        case!(as_blas_multiplies).only("xla-cuda"),
        case!(as_dnn_convolves).only("xla-cuda"),
    ];
    [&on("xla-host")[..], &on("xla-cuda"), &own].concat()
}

/// A stream of the same device, opened through the platform whose code it runs.
fn plain_stream(target: Target) -> gpubridge::Result<Stream> {
    Device::open(target.code())?.stream()
}

fn the_stream_is_xlas_own(target: Target) -> Outcome {
    let name = if target.is_host() { "Host" } else { "CUDA" };
    let stream = target.stream()?;
    stream.call(&stream.device().op("xla.identify")?, (name,))?;

    let plain = plain_stream(target)?;
    let called = plain.call(&plain.device().op("xla.identify")?, (name,));
    assert_fails(called, Unsupported, &[target.platform]);
    Ok(())
}

fn stream_executor_code_runs_unchanged(target: Target) -> Outcome {
    let stream = target.stream()?;
    let delay = stream.device().op("xla.delay")?;
    let (signal, mut delayed) = (stream.upload(&[1.0f32, 2.0, 3.0])?, stream.full(3, 9.0f32)?);
    let called = stream.call(&delay, (&signal, &mut delayed, 3u64));
    assert_fails(called, InvalidArgument, &["XLA", "greater than the delay"]);
    stream.call(&delay, (&signal, &mut delayed, 1u64))?;
    assert_eq!(read(&stream, &delayed)?, [0.0, 1.0, 2.0]);
    Ok(())
}

fn buffers_pass_both_ways_in_order(target: Target) -> Outcome {
    const LEN: usize = 1 << 20;
    let (xla, plain) = (target.stream()?, plain_stream(target)?);
    let (delay, scale) = (xla.device().op("xla.delay")?, plain.device().op("scale")?);
    let (mut ours, mut theirs) = (plain.zeros::<f32>(LEN)?, xla.zeros::<f32>(LEN)?);
    for round in 1..=8 {
        plain.fill(&mut ours, round as f32)?;
        xla.call(&delay, (&ours, &mut theirs, 1u64))?;
        plain.call(&scale, (&theirs, &mut ours, 2.0f32))?;
        xla.fill(&mut theirs, -1.0)?;
        let result = read(&xla, &ours)?;
        assert_eq!(result[0], 0.0);
        assert!(result[1..].iter().all(|&x| x == 2.0 * round as f32));
    }
    xla.wait_for(&plain.record()?)?;
    plain.wait_for(&xla.record()?)?;
    plain.copy(&theirs, &mut ours)?;
    assert_eq!(read(&xla, &ours)?[LEN - 1], -1.0);
    Ok(())
}

fn graphs_and_ops_stay_with_their_device(target: Target) -> Outcome {
    let (xla, plain) = (target.stream()?, plain_stream(target)?);
    let input = plain.upload(&[4.0f32, 2.0])?;
    let (graph, mut output) = xla.device().capture(|stream| stream.duplicate(&input))?;
    xla.replay(&graph)?;
    assert_eq!(read(&plain, &output)?, [4.0, 2.0]);

    assert_fails(plain.replay(&graph), InvalidArgument, &[target.platform]);
    let called = plain.call(&xla.device().op("scale")?, (&input, &mut output, 2.0f32));
    assert_fails(called, InvalidArgument, &[target.platform]);
    Ok(())
}

fn work_has_run_when_a_call_returns(target: Target) -> Outcome {
    let stream = target.stream()?;
    assert!(stream.device().description().is_synchronous);
    let buffer = stream.full(1 << 22, 7u32)?;
    // SAFETY: it is the host's memory, and no work on it is outstanding.
    assert_eq!(unsafe { *buffer.as_ptr().add(buffer.len() - 1) }, 7);
    Ok(())
}

fn a_graph_cannot_hold_the_host_stream(target: Target) -> Outcome {
    let stream = target.stream()?;
    let delay = stream.device().op("xla.delay")?;
    let (signal, mut delayed) = (stream.full(3, 1.0f32)?, stream.full(3, 9.0f32)?);
    let captured =
        (stream.device()).capture(|stream| stream.call(&delay, (&signal, &mut delayed, 1u64)));
    assert_fails(captured, NotCapturable, &["at once"]);
    assert_eq!(read(&stream, &delayed)?, [9.0; 3]);
    Ok(())
}

fn auto_is_never_xla(_: Target) -> Outcome {
    assert!(!Device::open("auto")?.name().starts_with("xla"));
    Ok(())
}

#[cfg(feature = "torch")]
fn libtorch_is_not_bound_to_tensorflows_stubs(_: Target) -> Outcome {
    for name in [
        c"cudaMalloc",
        c"cublasCreate_v2",
        c"cudnnCreate",
        c"ncclGroupStart",
    ] {
        // SAFETY: the loader only looks the name up, and on success gives its file's name.
        let file = unsafe {
            let (function, mut found) = (
                libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()),
                std::mem::zeroed(),
            );
            assert_ne!(libc::dladdr(function, &mut found), 0);
            std::ffi::CStr::from_ptr(found.dli_fname).to_str()?
        };
        assert!(!file.contains("libtensorflow"), "{name:?} is in {file}");
    }
    Ok(())
}

/// Values that TF32 would round.
fn values(len: usize) -> Vec<f32> {
    (0..len).map(|i| (i as f32 * 0.37).sin()).collect()
}

fn assert_close(actual: &[f32], expected: impl Fn(usize) -> f64) {
    for (i, &actual) in actual.iter().enumerate() {
        let error = (f64::from(actual) - expected(i)).abs();
        assert!(error < 1e-4, "element {i} is {actual}, off by {error}");
    }
}

fn as_blas_multiplies(target: Target) -> Outcome {
    let (stream, (m, n, k)) = (target.stream()?, (24usize, 40usize, 56usize));
    let (a, b, mut c) = (values(m * k), values(k * n), stream.full(m * n, f32::NAN)?);
    let arguments = (&stream.upload(&a)?, &stream.upload(&b)?, &mut c, m, n, k);
    stream.call(&stream.device().op("xla.gemm")?, arguments)?;
    assert_close(&read(&stream, &c)?, |i| {
        let term = |j: usize| f64::from(a[i / n * k + j]) * f64::from(b[j * n + i % n]);
        (0..k).map(term).sum()
    });
    Ok(())
}

fn as_dnn_convolves(target: Target) -> Outcome {
    let (stream, channels, side, out) = (target.stream()?, 4usize, 10usize, 8);
    let (x, w) = (
        values(channels * side * side),
        values(channels * channels * 9),
    );
    let mut y = stream.full(channels * out * out, f32::NAN)?;
    let arguments = (
        &stream.upload(&x)?,
        &stream.upload(&w)?,
        &mut y,
        channels,
        side,
    );
    stream.call(&stream.device().op("xla.convolve")?, arguments)?;
    assert_close(&read(&stream, &y)?, |i| {
        let (filter, row, column) = (i / (out * out), i / out % out, i % out);
        let term = |tap: usize| {
            let pixel = (tap / 9 * side + row + tap / 3 % 3) * side + column + tap % 3;
            f64::from(x[pixel]) * f64::from(w[filter * channels * 9 + tap])
        };
        (0..channels * 9).map(term).sum()
    });
    Ok(())
}
