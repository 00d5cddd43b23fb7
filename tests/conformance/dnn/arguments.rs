//! What layers refuse.

use gpubridge::ErrorKind::InvalidArgument;
use gpubridge::dnn::{Activation, Attention, Conv, Layout, Norm, Pool, Residual, Window};
use gpubridge::{Result, Stream};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case};

use super::trial::images;

pub fn cases() -> Vec<Case> {
    vec![
        case!(convolutions),
        case!(pooling),
        case!(rows),
        case!(attention),
        case!(set_up_cannot_be_captured),
    ]
}

#[track_caller]
fn refused<T>(result: Result<T>, words: &str) {
    assert_fails(result, InvalidArgument, &[words]);
}

fn convolutions(target: Target) -> Outcome {
    let stream = target.stream()?;
    let zeros = |len| stream.zeros::<f32>(len).unwrap();
    let window = Window::new([3, 3]);
    let prepare = |conv, weights, bias| {
        stream.prepare_convolution(conv, &zeros(weights), Some(zeros(bias).slice(..)?))
    };
    let conv = Conv::new(2, 4, window, Layout::Nhwc);
    refused(prepare(conv, 71, 4), "weights");
    refused(prepare(conv, 72, 3), "bias");
    refused(prepare(conv.groups(0), 72, 4), "groups");
    refused(prepare(conv.groups(4), 72, 4), "groups");
    refused(
        prepare(Conv::new(0, 4, window, Layout::Nhwc), 0, 4),
        "groups",
    );
    refused(
        prepare(Conv::new(usize::MAX, 4, window, Layout::Nhwc), 72, 4),
        "weights",
    );
    refused(
        prepare(Conv::new(2, 4, window.stride([0, 1]), Layout::Nhwc), 72, 4),
        "strides",
    );

    let layer = prepare(conv, 72, 4)?;
    let run = |shape, layout, [x, residual, y]: [usize; 3]| {
        stream.convolve(
            &layer,
            images(shape, layout),
            &zeros(x),
            Some(zeros(residual).slice(..)?),
            &mut zeros(y),
        )
    };
    refused(run([1, 2, 3, 3], Layout::Nhwc, [17, 4, 4]), "input");
    refused(run([1, 2, 3, 3], Layout::Nhwc, [18, 5, 4]), "residual");
    refused(run([1, 2, 3, 3], Layout::Nhwc, [18, 4, 3]), "output");
    refused(run([1, 2, 3, 3], Layout::Nchw, [18, 4, 4]), "prepared for");
    refused(run([1, 1, 3, 6], Layout::Nhwc, [18, 4, 4]), "prepared for");
    refused(run([1, 2, 2, 3], Layout::Nhwc, [12, 4, 4]), "does not fit");
    // The product of these wraps round to 18.
    refused(
        run([(1 << 63) + 1, 2, 3, 3], Layout::Nhwc, [18, 4, 4]),
        "input",
    );

    let linear =
        |inputs, weights| stream.prepare_linear(inputs, &zeros(weights), None, Activation::Relu);
    refused(linear(4, 6), "rows of 4");
    refused(linear(0, 0), "no weights");
    refused(
        stream.linear(&linear(3, 6)?, &zeros(4), &mut zeros(2)),
        "rows of 3",
    );
    refused(
        stream.linear(&linear(3, 6)?, &zeros(6), &mut zeros(2)),
        "output",
    );
    Ok(())
}

fn pooling(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (window, input) = (Window::new([2, 2]), images([1, 1, 2, 2], Layout::Nchw));
    let run = |window, x, y| {
        stream.pool(
            Pool::Max,
            window,
            input,
            &stream.zeros::<f32>(x)?,
            &mut stream.zeros(y)?,
        )
    };
    refused(run(window, 3, 1), "input");
    refused(run(window, 4, 2), "output");
    refused(run(window.padding([2, 0]), 4, 5), "half");
    refused(run(window.dilation([2, 1]), 4, 1), "does not fit");
    refused(run(Window::new([0, 1]), 4, 1), "sizes");
    refused(run(window.padding([usize::MAX, 0]), 4, 1), "padding");
    Ok(())
}

fn rows(target: Target) -> Outcome {
    let stream = target.stream()?;
    let zeros = |len| stream.zeros::<f32>(len).unwrap();
    refused(stream.softmax(4, &zeros(6), &mut zeros(6)), "rows of 4");
    refused(stream.softmax(0, &zeros(6), &mut zeros(6)), "rows of 0");
    refused(stream.softmax(3, &zeros(6), &mut zeros(3)), "output");
    let run = |[scale, bias, residual, y]: [usize; 4]| {
        let (scale, bias, mut residual) = (zeros(scale), zeros(bias), zeros(residual));
        let residual = Residual::Accumulate(residual.slice_mut(..)?);
        stream.normalize(
            Norm::layer(&scale, 1e-5).bias(&bias),
            &zeros(6),
            residual,
            &mut zeros(y),
        )
    };
    refused(run([4, 4, 6, 6]), "rows of 4");
    refused(run([3, 2, 6, 6]), "bias");
    refused(run([3, 3, 3, 6]), "residual");
    refused(run([3, 3, 6, 9]), "output");
    Ok(())
}

fn attention(target: Target) -> Outcome {
    let stream = target.stream()?;
    refused(stream.sequences(65_536, 1, 1), "at most");
    refused(stream.sequences(1, 1, 1 << 31), "at most");
    let mut sequences = stream.sequences(2, 3, 4)?;
    for lengths in [&[1, 1, 1][..], &[4], &[3, 2], &[usize::MAX, 2]] {
        refused(stream.set_lengths(&mut sequences, lengths), "bounds");
    }
    let run = |attention, lens: [usize; 4]| {
        let [queries, keys, values, mut y] = lens.map(|len| stream.zeros::<f32>(len).unwrap());
        stream.attend(attention, &sequences, &queries, &keys, &values, &mut y)
    };
    let attention = Attention::new(2, 2);
    refused(run(attention, [15, 16, 16, 16]), "queries");
    refused(run(attention, [16, 15, 16, 16]), "keys");
    refused(run(attention, [16, 16, 15, 16]), "values");
    refused(run(attention, [16, 16, 16, 17]), "output");
    refused(run(attention.row_strides(3, 4, 4), [16; 4]), "queries");
    refused(
        run(attention.row_strides(4, usize::MAX, 4), [16; 4]),
        "keys",
    );
    let too_wide = Attention::new(1, Attention::MAX_HEAD_SIZE + 1);
    for heads in [
        attention.key_heads(0),
        attention.key_heads(3),
        Attention::new(0, 2),
        Attention::new(2, 0),
        too_wide,
    ] {
        refused(run(heads, [16; 4]), "heads");
    }
    Ok(())
}

fn set_up_cannot_be_captured(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (x, mut y) = (stream.zeros::<f32>(11)?, stream.zeros(11)?);
    let mut sequences = stream.sequences(1, 1, 1)?;
    let check = |work: &mut dyn FnMut(&Stream) -> Result<()>| {
        let error = stream.device().capture(work).map(drop).unwrap_err();
        assert!(error.to_string().contains("captur"), "{error}");
    };
    check(&mut |stream| stream.sequences(1, 1, 1).map(drop));
    check(&mut |stream| stream.set_lengths(&mut sequences, &[1]));
    check(&mut |stream| {
        stream
            .prepare_linear(1, &x, None, Activation::Relu)
            .map(drop)
    });
    check(&mut |stream| {
        stream.normalize(
            Norm::rms(&x, 0.5).autotune(true),
            &x,
            Residual::None,
            &mut y,
        )
    });
    Ok(())
}
