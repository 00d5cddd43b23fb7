//! No copies, lifetimes, ordering and graphs.

use gpubridge::ErrorKind::{DeviceFault, InvalidArgument, NotCapturable, Vendor};
use gpubridge::Tensor;
use gpubridge::blas::Gemm;
use gpubridge::torch::{Operator, Value};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, eventually, read};

use super::{call, elements, load_extension, matrix};

pub fn cases() -> Vec<Case> {
    vec![
        case!(nothing_is_copied),
        case!(a_view_outlives_its_buffer_and_is_no_second_owner),
        case!(a_tensor_that_torch_keeps_holds_its_memory).isolated(),
        case!(streams_are_ordered_and_queueing_does_not_wait).isolated(),
        case!(a_dropped_result_is_still_there_for_its_reader).isolated(),
        case!(one_graph_holds_torch_a_kernel_and_blas),
    ]
}

pub fn host_cases() -> Vec<Case> {
    let cases = [
        case!(a_graph_refuses_new_results),
        case!(a_replay_that_throws_is_a_fault).isolated(),
        case!(a_queued_exception_reaches_its_future),
    ];
    cases.map(|case| case.only("host")).into()
}

fn nothing_is_copied(target: Target) -> Outcome {
    load_extension();
    let stream = target.stream()?;
    let x = stream.zeros::<f32>(4)?;
    let Value::Int(seen) = call(&stream, "probe::address", (&x.slice(1..)?,))? else {
        panic!("an address is an integer");
    };
    assert_eq!(seen as usize, x.as_ptr().addr() + 4);
    let result = call(&stream, "aten::neg", (&x,))?;
    let seen = call(&stream, "probe::address", (&result,))?;
    let ours = result.into_tensor::<f32>()?.storage().as_ptr().addr();
    assert!(matches!(seen, Value::Int(seen) if seen as usize == ours));
    Ok(())
}

fn a_view_outlives_its_buffer_and_is_no_second_owner(target: Target) -> Outcome {
    let stream = target.stream()?;
    let mut x = matrix(&stream)?;
    let [first, second] = call(&stream, "aten::unbind.int", (&x,))?.into_array()?;
    assert_fails(
        first.into_tensor::<f32>(),
        InvalidArgument,
        &["aten::clone"],
    );
    target
        .stream()?
        .fill(&mut x.storage_mut().slice_mut(5..)?, 9.0)?;
    drop(x);
    let _churn = stream.full(6, -1.0f32)?;
    let copy = call(&stream, "aten::clone", (&second,))?;
    assert_eq!(elements::<f32>(&stream, copy)?, [4.0, 5.0, 9.0]);
    Ok(())
}

fn a_tensor_that_torch_keeps_holds_its_memory(target: Target) -> Outcome {
    load_extension();
    let (device, stream) = (target.device()?, target.stream()?);
    call(&stream, "probe::keep_tail", (&stream.upload(&[1, 2, 3])?,))?;
    let churn = stream.full(3, -1)?;
    call(&stream, "aten::neg", (&churn,))?;
    let kept = call(&stream, "probe::give_back", ())?;
    assert!(matches!(&kept, Value::Tensor(kept) if kept.is_shared()));
    let copy = call(&stream, "aten::clone", (&kept,))?;
    assert_eq!(elements::<i32>(&stream, copy)?, [2, 3]);
    drop((kept, churn));
    eventually(|| device.memory_stats().in_use == 0);
    Ok(())
}

fn streams_are_ordered_and_queueing_does_not_wait(target: Target) -> Outcome {
    let (first, second, third) = (target.stream()?, target.stream()?, target.stream()?);
    let (mut x, mut y) = (first.zeros::<i32>(4)?, first.zeros::<i32>(4)?);
    let gate = target.gate(&first)?;
    first.fill(&mut x, 5)?;
    // SAFETY: it checks its arguments.
    let pending = unsafe { Operator::find("aten::neg.out")?.queue(&second, (&x, &mut y)) }?;
    let download = third.download(&y)?;
    third.fill(&mut x, 0)?;
    gate.assert_while_shut(!download.is_ready());
    drop((pending, x));
    gate.open();
    assert_eq!(download.wait()?, [-5; 4]);
    Ok(())
}

fn a_dropped_result_is_still_there_for_its_reader(target: Target) -> Outcome {
    let (maker, reader) = (target.stream()?, target.stream()?);
    let full = |value: f64| call(&maker, "aten::full", ([1 << 16], value));
    let result = full(3.0)?.into_tensor::<f32>()?;
    let gate = target.gate(&reader)?;
    let copy = reader.duplicate(result.storage())?;
    drop(result);
    let _churn = [full(-1.0)?, full(-1.0)?];
    maker.synchronize()?;
    gate.open();
    assert!(read(&reader, &copy)?.iter().all(|&each| each == 3.0));
    Ok(())
}

fn one_graph_holds_torch_a_kernel_and_blas(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let (scale, mut input) = (device.op("scale")?, stream.zeros::<f32>(4)?);
    let (graph, output) = device.capture(|stream| {
        let (mut sums, mut doubled) = (stream.zeros::<f32>(4)?, stream.zeros::<f32>(4)?);
        let mut output = stream.zeros::<f32>(4)?;
        call(stream, "aten::cumsum.out", (&input, 0, (), &mut sums))?;
        stream.call(&scale, (&sums, &mut doubled, 2.0f32))?;
        stream.gemm(Gemm::new(2, 2, 2), &doubled, &input, &mut output)?;
        call(stream, "aten::add_.Scalar", (&mut output, 1))?;
        Ok(output)
    })?;
    for round in 1..100 {
        let x = round as f32;
        stream.fill(&mut input, x)?;
        let _churn = stream.full(4, -1.0f32)?;
        stream.replay(&graph)?;
        let expected = [6.0, 6.0, 14.0, 14.0].map(|factor| factor * x * x + 1.0);
        assert_eq!(read(&stream, &output)?, expected);
    }
    Ok(())
}

fn a_graph_refuses_new_results(target: Target) -> Outcome {
    let x = target.stream()?.zeros::<f32>(1)?;
    let captured = target
        .device()?
        .capture(|stream| call(stream, "aten::neg", (&x,)));
    assert_fails(captured, NotCapturable, &["`out`"]);
    Ok(())
}

fn a_replay_that_throws_is_a_fault(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (x, mut out) = (
        matrix(&stream)?,
        Tensor::new(stream.zeros::<f32>(4)?, [2, 2])?,
    );
    let product = |stream: &_| call(stream, "aten::mm.out", (&x, &x, &mut out));
    let (graph, _) = target.device()?.capture(product)?;
    let gate = target.gate(&stream)?;
    stream.replay(&graph)?;
    // SAFETY: it checks its arguments.
    let skipped = unsafe { Operator::find("aten::neg")?.queue(&stream, (&x,)) }?;
    gate.open();
    assert_fails(skipped.wait(), DeviceFault, &[]);
    assert_fails(stream.synchronize(), DeviceFault, &["cannot be multiplied"]);
    Ok(())
}

fn a_queued_exception_reaches_its_future(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (mm, x) = (Operator::find("aten::mm")?, matrix(&stream)?);
    // SAFETY: it checks its arguments.
    let (early, late) = unsafe { (mm.queue(&stream, (&x,)), mm.queue(&stream, (&x, &x))?) };
    assert_fails(early, InvalidArgument, &["`mat2` is missing"]);
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    assert_fails(runtime.block_on(late), Vendor, &["cannot be multiplied"]);
    Ok(stream.synchronize()?)
}
