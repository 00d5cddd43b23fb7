//! Outputs whose size depends on the data.

use gpubridge::ErrorKind::Plugin;
use gpubridge::{DType, Returned};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};

pub fn cases() -> Vec<Case> {
    vec![
        case!(several_outputs_are_returned_with_shapes),
        case!(a_graph_refills_what_it_returned),
        case!(a_graph_writes_a_new_length_on_each_replay),
        case!(a_length_beyond_the_room_is_an_error),
        case!(a_bounded_output_feeds_the_next_op),
    ]
}

fn several_outputs_are_returned_with_shapes(target: Target) -> Outcome {
    let (stream, op) = (target.stream()?, target.device()?.op("split")?);
    let x = stream.upload(&[1u16, 2, 3, 4, 5, 6])?;
    let mut first = Returned::bytes_of(DType::U16);
    let (mut second, mut third) = (Returned::<u16>::new(), Returned::<u16>::new());
    stream.call(&op, (&x, &mut first, [&mut second, &mut third]))?;

    let (first, other) = (first.take()?, target.stream()?);
    assert_eq!((first.dtype(), first.shape()), (DType::U16, &[1, 2][..]));
    assert_eq!(read(&other, first.storage())?, [1, 0, 2, 0]);
    assert_eq!(read(&other, second.take()?.storage())?, [3, 4]);
    assert_eq!(read(&other, third.take()?.storage())?, [5, 6]);
    Ok(())
}

fn a_graph_refills_what_it_returned(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let (op, mut x) = (device.op("concatenate")?, stream.zeros::<f32>(1)?);
    let (graph, twice) = device.capture(|stream| {
        let mut joined = Returned::<f32>::new();
        stream.call(&op, ([&x, &x], &mut joined))?;
        joined.take()
    })?;
    for value in [1.0, 2.0] {
        stream.fill(&mut x, value)?;
        stream.replay(&graph)?;
        assert_eq!(read(&stream, twice.storage())?, [value; 2]);
    }
    Ok(())
}

fn a_graph_writes_a_new_length_on_each_replay(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let (op, values) = (device.op("prefix")?, [5i16, 6, 7]);
    let (x, mut length) = (stream.upload(&values)?, stream.zeros::<u64>(1)?);
    let mut y = stream.bounded::<i16>(3)?;
    let (graph, ()) = device.capture(|stream| stream.call(&op, (&x, &length, &mut y)))?;
    assert_eq!(stream.download_length(&y)?.wait()?, 0);

    // Each download is of its own replay, although all are queued before any is read.
    let mut downloads = Vec::new();
    for len in [2, 0, 3] {
        stream.upload_into(&[len as u64], &mut length)?;
        target.stream()?.replay(&graph)?;
        downloads.push((
            len,
            stream.download_length(&y)?,
            stream.download_bounded(&y)?,
        ));
    }
    for (len, length, elements) in downloads {
        assert_eq!(
            (length.wait()?, &elements.wait()?[..]),
            (len, &values[..len])
        );
    }
    Ok(())
}

fn a_length_beyond_the_room_is_an_error(target: Target) -> Outcome {
    let (stream, op) = (target.stream()?, target.device()?.op("prefix")?);
    for room in [0, 3] {
        let (x, length) = (stream.zeros::<i16>(room)?, stream.upload(&[4u64])?);
        let mut y = stream.bounded::<i16>(room)?;
        stream.call(&op, (&x, &length, &mut y))?;
        let text = format!("a length of 4 to an output with room for {room}");
        assert_fails(stream.download_length(&y)?.wait(), Plugin, &[&text]);
        assert_fails(stream.download_bounded(&y)?.wait(), Plugin, &[&text]);
    }
    Ok(())
}

fn a_bounded_output_feeds_the_next_op(target: Target) -> Outcome {
    let (stream, op) = (target.stream()?, target.device()?.op("prefix")?);
    let (x, length) = (stream.upload(&[5i16, 6, 7])?, stream.upload(&[2u64])?);
    let (mut y, mut z) = (stream.bounded::<i16>(3)?, stream.bounded::<i16>(3)?);
    stream.call(&op, (&x, &length, &mut y))?;
    stream.call(&op, (y.elements(), y.length(), &mut z))?;
    assert_eq!(stream.download_bounded(&z)?.wait()?, [5, 6]);
    Ok(())
}
