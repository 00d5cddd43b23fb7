//! Streams, memory, modules, graphs and BLAS.

use gpubridge::blas::Gemm;
use gpubridge_tests::{Case, Outcome, Target, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(round_trips),
        case!(multiplies).computes(),
        case!(replays),
    ]
}

fn round_trips(target: Target) -> Outcome {
    let stream = target.stream()?;
    for len in [0, 1, 100_000, 3_000_000, 10_000_001] {
        let data: Vec<u32> = (0..len).collect();
        assert!(stream.download(&stream.upload(&data)?)?.wait()? == data);
    }
    Ok(())
}

fn multiplies(target: Target) -> Outcome {
    let stream = target.stream()?;
    let a = stream.upload(&[1.0f32, 2.0, 3.0, 4.0])?;
    let b = stream.upload(&[5.0f32, 6.0, 7.0, 8.0])?;
    let mut c = stream.zeros::<f32>(4)?;
    stream.gemm(Gemm::new(2, 2, 2), &a, &b, &mut c)?;
    assert_eq!(stream.download(&c)?.wait()?, [19.0, 22.0, 43.0, 50.0]);
    Ok(())
}

fn replays(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    // SAFETY: these are the suite's own kernels.
    let module = unsafe { device.load_module(gpubridge_tests::KERNELS) }?;
    module.kernel("saxpy")?;
    let (scale, x) = (device.op("scale")?, stream.upload(&[1.0f32, 2.0])?);
    let (graph, copy) = device.capture(|stream| {
        let mut y = stream.full(2, 1.5f32)?;
        stream.call(&scale, (&x, &mut y, 2.0f32))?;
        stream.full(3, 1.5f64)?;
        stream.gemm_bias(
            Gemm::new(1, 1, 2).activation(gpubridge::blas::Activation::Gelu),
            &x,
            &y,
            &x.slice(..1)?,
            &mut stream.zeros(1)?,
        )?;
        stream.duplicate(&x)
    })?;
    stream.replay(&graph)?;
    assert_eq!(stream.download(&copy)?.wait()?, [1.0, 2.0]);
    Ok(())
}
