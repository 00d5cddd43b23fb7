//! Ops that throw, and ops that cannot be had.

use gpubridge::ErrorKind::{InvalidArgument, NotFound, OutOfMemory, Plugin, Unsupported, Vendor};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};

pub fn cases() -> Vec<Case> {
    vec![
        case!(any_throw_is_an_error_and_the_next_call_works),
        case!(a_throw_leaves_a_capture_usable),
        case!(an_unknown_op_lists_the_known),
        case!(an_op_for_another_platform_says_so).only("cuda"),
        case!(a_linked_op_for_another_abi_is_refused),
    ]
}

fn any_throw_is_an_error_and_the_next_call_works(target: Target) -> Outcome {
    let (stream, op) = (target.stream()?, target.device()?.op("raise")?);
    for (what, kind, text) in [
        ("invalid_argument", InvalidArgument, "bad shape"),
        ("runtime_error", Plugin, "no engine"),
        ("bad_alloc", OutOfMemory, "bad_alloc"),
        ("Error", Vendor, "cuDNN said no"),
        ("string", Plugin, "a string"),
        ("literal", Plugin, "a literal"),
        ("null", Plugin, "a null string"),
        ("not UTF-8", Plugin, "caf\u{fffd}"),
        (
            "int",
            Plugin,
            "it threw `int`, which is not a std::exception",
        ),
        ("struct", Plugin, "::Status`"),
    ] {
        let error = assert_fails(stream.call(&op, (what,)), kind, &[text]);
        assert_eq!(error.operation(), "op `raise`");
        assert_eq!(error.vendor_code(), (what == "Error").then_some(3000));
        stream.call(&op, ("nothing",))?;
    }
    assert_eq!(read(&stream, &stream.full(1, 7)?)?, [7]);
    Ok(())
}

fn a_throw_leaves_a_capture_usable(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let op = device.op("raise")?;
    let (graph, filled) = device.capture(|stream| {
        assert_fails(stream.call(&op, ("runtime_error",)), Plugin, &["no engine"]);
        stream.full(1, 7)
    })?;
    stream.replay(&graph)?;
    assert_eq!(read(&stream, &filled)?, [7]);
    Ok(())
}

fn an_unknown_op_lists_the_known(target: Target) -> Outcome {
    let words = ["op `scael`", target.code(), "scalars, scale", "build.rs"];
    assert_fails(target.device()?.op("scael"), NotFound, &words);
    Ok(())
}

fn an_op_for_another_platform_says_so(target: Target) -> Outcome {
    let words = ["it is built for host, not for cuda"];
    assert_fails(target.device()?.op("square"), NotFound, &words);
    Ok(())
}

fn a_linked_op_for_another_abi_is_refused(target: Target) -> Outcome {
    let words = [
        "version 2.0 of the plugin ABI",
        "this program has 1.",
        "rebuild",
    ];
    assert_fails(target.device()?.op("from_the_future"), Unsupported, &words);
    Ok(())
}
