//! Ops that launch kernels.

use gpubridge::ErrorKind::InvalidArgument;
use gpubridge::{Bool, Element, F8E4M3, F8E5M2, Stream, Tensor, bf16, f16};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};

pub fn cases() -> Vec<Case> {
    vec![
        case!(scales).computes(),
        case!(kernels_read_every_type).computes(),
        case!(strided_tensors_are_updated_in_place).computes(),
        case!(dynamic_shared_memory).computes(),
        case!(a_launch_beyond_the_limits_is_refused),
        case!(each_platform_runs_its_own_copy),
        case!(native_host_bodies_run).only("host"),
    ]
}

fn scales(target: Target) -> Outcome {
    let (stream, scale) = (target.stream()?, target.device()?.op("scale")?);
    for len in [0, 1, 256, 257] {
        let values: Vec<f32> = (0..len).map(|value| value as f32).collect();
        let (x, mut y) = (stream.upload(&values)?, stream.zeros::<f32>(len)?);
        stream.call(&scale, (&x, &mut y, 2.0f32))?;
        let doubled: Vec<f32> = values.iter().map(|value| 2.0 * value).collect();
        assert_eq!(read(&stream, &y)?, doubled);
    }
    Ok(())
}

fn kernels_read_every_type(target: Target) -> Outcome {
    fn check<T: Element>(stream: &Stream, values: [T; 2], expected: [f32; 2]) -> Outcome {
        let (x, mut y) = (stream.upload(&values)?, stream.zeros::<f32>(2)?);
        stream.call(&stream.device().op("widen")?, (&x, &mut y))?;
        assert_eq!(read(stream, &y)?, expected, "{}", T::DTYPE);
        Ok(())
    }
    macro_rules! integers {
        ($stream:ident: $($type:ty),+) => {$(
            let ends = [<$type>::MIN, <$type>::MAX];
            check($stream, ends, ends.map(|end| end as f32))?;
        )+};
    }
    let stream = &target.stream()?;
    integers!(stream: i8, u8, i16, u16, i32, u32, i64, u64);
    check(stream, [Bool::from(true), Bool::from(false)], [1.0, 0.0])?;
    check(stream, [F8E4M3(0x3c), F8E4M3(0xfe)], [1.5, -448.0])?;
    check(stream, [F8E5M2(0x41), F8E5M2(0xfb)], [2.5, -57344.0])?;
    check(stream, [0.25, -7.0].map(f16::from_f32), [0.25, -7.0])?;
    check(stream, [0.25, -7.0].map(bf16::from_f32), [0.25, -7.0])?;
    check(stream, [0.1f32, -7.0], [0.1, -7.0])?;
    check(stream, [0.1f64, -7.0], [0.1, -7.0])
}

fn strided_tensors_are_updated_in_place(target: Target) -> Outcome {
    let (stream, add_to) = (target.stream()?, target.device()?.op("add_to")?);
    let x = stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    let mut y = stream.full(9, 10.0f32)?;

    let transposed = Tensor::new(&x, [2, 3])?.transpose(0, 1)?;
    let last_two_columns = Tensor::strided(y.slice_mut(1..)?, [3, 2], [3, 1])?;
    stream.call(&add_to, (transposed, last_two_columns))?;
    assert_eq!(
        read(&stream, &y)?,
        [10.0, 11.0, 14.0, 10.0, 12.0, 15.0, 10.0, 13.0, 16.0]
    );

    let broadcast = Tensor::strided(&x, [3, 3], [0, 1])?;
    stream.call(&add_to, (broadcast, Tensor::new(&mut y, [3, 3])?))?;
    assert_eq!(
        read(&stream, &y)?,
        [11.0, 13.0, 17.0, 11.0, 14.0, 18.0, 11.0, 15.0, 19.0]
    );
    Ok(())
}

fn dynamic_shared_memory(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let most = device.description().max_shared_bytes as i32 / 4;
    for len in [100, most, 100] {
        let mut values = stream.upload(&Vec::from_iter(0..len))?;
        stream.call(&device.op("reverse")?, (&mut values, 128u32))?;
        assert!(
            read(&stream, &values)?.into_iter().eq((0..len).rev()),
            "{len}"
        );
    }
    Ok(())
}

fn a_launch_beyond_the_limits_is_refused(target: Target) -> Outcome {
    let (stream, op) = (target.stream()?, target.device()?.op("reverse")?);
    let (mut small, mut large) = (stream.zeros::<i32>(1)?, stream.zeros::<i32>(1 << 20)?);
    for threads in [0u32, 2048] {
        let block = format!("a block of [{threads}, 1, 1]");
        assert_fails(
            stream.call(&op, (&mut small, threads)),
            InvalidArgument,
            &[&block],
        );
    }
    let words = ["4194304 bytes of shared memory"];
    assert_fails(
        stream.call(&op, (&mut large, 32u32)),
        InvalidArgument,
        &words,
    );
    stream.call(&op, (&mut small, 32u32))?;
    Ok(stream.synchronize()?)
}

fn each_platform_runs_its_own_copy(target: Target) -> Outcome {
    let mut is_for_host = [-1];
    let op = target.device()?.op("which_copy")?;
    target.stream()?.call(&op, (&mut is_for_host,))?;
    assert_eq!(is_for_host, [i32::from(target.is_host())]);
    Ok(())
}

fn native_host_bodies_run(target: Target) -> Outcome {
    let stream = target.stream()?;
    let mut values = stream.upload(&[1.0f32, 2.0, 3.0])?;
    stream.call(&target.device()?.op("square")?, (&mut values,))?;
    assert_eq!(read(&stream, &values)?, [1.0, 4.0, 9.0]);
    Ok(())
}
