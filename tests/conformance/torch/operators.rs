//! Arguments, results and errors.

use gpubridge::ErrorKind::{InvalidArgument, NotFound, Unavailable, Vendor};
use gpubridge::torch::{Keyword, Operator, Value, load_library};
use gpubridge::{Bool, DType, Element, F8E4M3, F8E5M2, Stream, Tensor, bf16, f16};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};

use super::{call, elements, load_extension, matrix};

pub fn cases() -> Vec<Case> {
    vec![
        case!(scalars_keywords_and_defaults),
        case!(lists_and_optionals),
        case!(several_results_and_numbers),
        case!(every_type_and_no_elements),
        case!(an_out_argument_is_written_in_place),
        case!(wrong_arguments_are_refused_by_name),
        case!(an_exception_is_an_error_and_the_next_call_works),
        case!(an_extension_is_called_in_inference_mode),
        case!(an_op_uses_torch_both_ways),
    ]
}

fn scalars_keywords_and_defaults(target: Target) -> Outcome {
    for stream in [target.stream()?, target.device()?.immediate_stream()?] {
        let (a, b) = (
            stream.upload(&[1.0f32, 2.0])?,
            stream.upload(&[3.0f32, 4.0])?,
        );
        let sum = call(&stream, "aten::add.Tensor", (&a, &b))?;
        let more = call(
            &stream,
            "aten::add.Tensor",
            (&sum, Keyword("alpha", 0.5), Keyword("other", &b)),
        )?;
        assert_eq!(elements::<f32>(&stream, sum)?, [4.0, 6.0]);
        assert_eq!(elements::<f32>(&stream, more)?, [5.5, 8.0]);
        let floor = Keyword("rounding_mode", "floor");
        let halves = call(&stream, "aten::div.Scalar_mode", (&b, 2, floor))?;
        assert_eq!(elements::<f32>(&stream, halves)?, [1.0, 2.0]);
        // A factory makes its tensor on the stream's device.
        let made = call(&stream, "aten::arange", (3, Keyword("dtype", DType::I16)))?;
        assert_eq!(elements::<i16>(&stream, made)?, [0, 1, 2]);
    }
    Ok(())
}

fn lists_and_optionals(target: Target) -> Outcome {
    let stream = target.stream()?;
    let x = matrix(&stream)?;
    let joined = call(&stream, "aten::cat", ([&x, &x], 1))?.into_tensor::<f32>()?;
    assert_eq!(joined.shape(), [2, 6]);
    let sums = call(&stream, "aten::sum.dim_IntList", (&joined, [1], true))?;
    assert_eq!(elements::<f32>(&stream, sums)?, [12.0, 30.0]);
    let clamped = call(&stream, "aten::clamp", (&x, (), Some(2)))?;
    assert_eq!(
        elements::<f32>(&stream, clamped)?,
        [1.0, 2.0, 2.0, 2.0, 2.0, 2.0]
    );
    let columns = stream.upload(&[2i64])?;
    let picked = call(
        &stream,
        "aten::index.Tensor",
        (&x, vec![None, Some(&columns)]),
    )?;
    assert_eq!(elements::<f32>(&stream, picked)?, [3.0, 6.0]);
    let image = Tensor::new(x.storage(), [1, 2, 3])?;
    let pooled = call(&stream, "aten::max_pool2d", (&image, 2, 1))?;
    assert_eq!(elements::<f32>(&stream, pooled)?, [5.0, 6.0]);
    Ok(())
}

fn several_results_and_numbers(target: Target) -> Outcome {
    let stream = target.stream()?;
    let x = matrix(&stream)?;
    let [values, indices] = call(&stream, "aten::max.dim", (&x, 1))?.into_array()?;
    assert_eq!(elements::<f32>(&stream, values)?, [3.0, 6.0]);
    assert_eq!(elements::<i64>(&stream, indices)?, [2, 2]);
    let total = call(&stream, "aten::sum", (&x,))?;
    let item = call(&stream, "aten::item", (&total,))?;
    assert!(matches!(item, Value::Float(21.0)), "{item:?}");
    assert_fails(total.into_tensor::<i32>(), InvalidArgument, &["holds f32"]);
    assert_fails(item.into_array::<2>(), InvalidArgument, &["list of 2"]);
    let sparse = call(&stream, "aten::to_sparse", (&x,))?;
    assert_fails(sparse.into_tensor::<f32>(), InvalidArgument, &["Sparse"]);
    Ok(())
}

fn every_type_and_no_elements(target: Target) -> Outcome {
    fn to_f64<T: Element + PartialEq + std::fmt::Debug>(
        stream: &Stream,
        value: T,
        is: f64,
    ) -> Outcome {
        let one = stream.upload(&[value])?;
        let wide = call(
            stream,
            "aten::_to_copy",
            (&one, Keyword("dtype", DType::F64)),
        )?;
        let back = call(
            stream,
            "aten::_to_copy",
            (&wide, Keyword("dtype", T::DTYPE)),
        )?;
        assert_eq!(elements::<f64>(stream, wide)?, [is], "{}", T::DTYPE);
        assert_eq!(elements::<T>(stream, back)?, [value]);
        let none = call(stream, "aten::clone", (&stream.zeros::<T>(0)?,))?;
        assert_eq!(elements::<T>(stream, none)?, []);
        Ok(())
    }
    let stream = &target.stream()?;
    to_f64(stream, Bool::from(true), 1.0)?;
    to_f64(stream, -3i8, -3.0)?;
    to_f64(stream, 200u8, 200.0)?;
    to_f64(stream, -3i16, -3.0)?;
    to_f64(stream, 60_000u16, 6e4)?;
    to_f64(stream, -3i32, -3.0)?;
    to_f64(stream, 4_000_000_000u32, 4e9)?;
    to_f64(stream, -3i64, -3.0)?;
    to_f64(stream, 1u64 << 63, 2f64.powi(63))?;
    to_f64(stream, F8E4M3(0x3c), 1.5)?;
    to_f64(stream, F8E5M2(0x3c), 1.0)?;
    to_f64(stream, f16::from_f32(1.5), 1.5)?;
    to_f64(stream, bf16::from_f32(1.5), 1.5)?;
    to_f64(stream, 1.5f32, 1.5)
}

fn an_out_argument_is_written_in_place(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (x, mut all) = (matrix(&stream)?, stream.zeros::<f32>(6)?);
    let transposed = Tensor::new(x.storage(), [2, 3])?.transpose(0, 1)?;
    let mut out = Tensor::new(all.slice_mut(1..5)?, [2, 2])?;
    let result = call(&stream, "aten::mm.out", (&x, &transposed, &mut out))?;
    assert!(matches!(result, Value::None), "{result:?}");
    assert_eq!(read(&stream, &all)?, [0.0, 14.0, 32.0, 32.0, 77.0, 0.0]);

    let too_small = call(&stream, "aten::neg.out", (&x, &mut all.slice_mut(..2)?));
    assert_fails(too_small, Vendor, &["not resizable"]);
    let misshapen = call(&stream, "aten::neg.out", (&x, &mut all));
    assert_fails(misshapen, InvalidArgument, &["shape [6] to [2, 3]"]);
    Ok(())
}

fn wrong_arguments_are_refused_by_name(target: Target) -> Outcome {
    assert_fails(
        Operator::find("aten::ad"),
        NotFound,
        &["aten::ad", "no such operator"],
    );
    assert_fails(
        Operator::find("aten::add.tensor"),
        NotFound,
        &["aten::add.Tensor"],
    );
    let stream = &target.stream()?;
    let (x, mut y) = (stream.zeros::<f32>(2)?, stream.zeros::<f32>(2)?);
    let mut overlapping = Tensor::strided(&mut y, [2], [0])?;
    let add = "aten::add.Tensor";
    for (result, words) in [
        (
            call(stream, add, (&x,)),
            "`other` is missing; the schema is aten::add",
        ),
        (
            call(stream, add, (&x, "x")),
            "`other` needs Tensor, not a string",
        ),
        (call(stream, add, (&x, &x, 1, 1)), "too many"),
        (
            call(stream, add, (&x, &x, Keyword("beta", 1))),
            "no parameter `beta`",
        ),
        (
            call(stream, add, (&x, &x, Keyword("self", &x))),
            "given twice",
        ),
        (
            call(stream, "aten::cat", ([Keyword("x", &x)],)),
            "not a keyword",
        ),
        (call(stream, "aten::neg_", (&x,)), "pass it as `&mut`"),
        (call(stream, "aten::neg_", (&mut overlapping,)), "overlap"),
    ] {
        assert_fails(result, InvalidArgument, &[words]);
    }
    Ok(())
}

fn an_exception_is_an_error_and_the_next_call_works(target: Target) -> Outcome {
    load_extension();
    for stream in [target.stream()?, target.device()?.immediate_stream()?] {
        let x = matrix(&stream)?;
        let words = ["aten::mm", "cannot be multiplied (2x3 and 2x3)"];
        let error = assert_fails(call(&stream, "aten::mm", (&x, &x)), Vendor, &words);
        assert!(!error.message().contains("frame #"), "{error}");
        assert_fails(call(&stream, "probe::fail", ()), Vendor, &["unknown type"]);
        let total = call(&stream, "aten::sum", (&x,))?;
        assert_eq!(elements::<f32>(&stream, total)?, [21.0]);
    }
    Ok(())
}

fn an_extension_is_called_in_inference_mode(target: Target) -> Outcome {
    load_extension();
    let mode = call(&target.stream()?, "probe::is_inference", ())?;
    assert!(matches!(mode, Value::Bool(true)), "{mode:?}");
    let empty = tempfile::NamedTempFile::new()?;
    // SAFETY: neither holds any code.
    let [absent, empty] =
        ["/absent.so".as_ref(), empty.path()].map(|path| unsafe { load_library(path) });
    assert_fails(absent, NotFound, &["/absent.so"]);
    assert_fails(empty, Unavailable, &["too short"]);
    Ok(())
}

fn an_op_uses_torch_both_ways(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let x = matrix(&stream)?.transpose(0, 1)?;
    let mut gram = Tensor::new(stream.zeros::<f32>(9)?, [3, 3])?;
    stream.call(&device.op("torch.gram")?, (&x, &mut gram))?;
    assert_eq!(read(&stream, gram.storage())?[..3], [17.0, 22.0, 27.0]);
    let mut sevens = stream.zeros::<f32>(1 << 20)?;
    stream.call(&device.op("torch.sevens")?, (&mut sevens,))?;
    assert!(read(&stream, &sevens)?.iter().all(|&each| each == 7.0));
    Ok(())
}
