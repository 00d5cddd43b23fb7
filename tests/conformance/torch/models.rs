//! Models that make_model.py saves, with the `python3` on PATH, which must import torch.

use std::process::Command;

use anyhow::{Result, ensure};
use gpubridge::ErrorKind::{InvalidArgument, NotFound, Vendor};
use gpubridge::torch::{Operator, Value};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};
use tempfile::TempPath;

use super::{call, elements, matrix};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_script_runs),
        case!(a_package_runs),
        case!(a_file_that_is_no_model_is_an_error),
    ]
}

pub fn cuda_cases() -> Vec<Case> {
    vec![
        case!(a_graph_keeps_what_torch_allocated)
            .only("cuda")
            .computes(),
    ]
}

fn make(target: Target, kind: &str) -> Result<TempPath> {
    let folder = tempfile::tempdir()?;
    let path = tempfile::NamedTempFile::with_suffix(".pt2")?.into_temp_path();
    let device = if target.platform == "cuda" {
        "cuda"
    } else {
        "cpu"
    };
    let mut python = Command::new("python3");
    // A file, since TorchScript reads a class's source.
    let script = folder.path().join("make_model.py");
    std::fs::write(&script, include_str!("make_model.py"))?;
    python.env("TORCHINDUCTOR_CACHE_DIR", folder.path());
    let output = python
        .arg(script)
        .args([kind, device])
        .arg(&path)
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(path)
}

/// Runs it on each kind of stream, and on CUDA in a graph too.
fn check_forward(target: Target, model: &Operator) -> Outcome {
    let device = target.device()?;
    let stream = device.stream()?;
    let (x, mut shift) = (matrix(&stream)?, stream.upload(&[0.0f32, 3.0, 1.0])?);
    // SAFETY: these are the shapes that it was exported for.
    let run = |stream: &_, shift: &_| unsafe { model.call(stream, (&x, shift)) };
    for stream in [device.stream()?, device.immediate_stream()?] {
        let [y, sums] = run(&stream, &shift)?.into_array()?;
        assert_eq!(
            elements::<f32>(&stream, y)?,
            [1.0, 1.0, 7.0, 4.0, 0.0, 13.0]
        );
        assert_eq!(elements::<f32>(&stream, sums)?, [9.0, 17.0]);
    }
    // SAFETY: it is refused before the model runs.
    assert_fails(
        unsafe { model.call(&stream, (&x,)) },
        InvalidArgument,
        &["is missing"],
    );
    if target.platform == "cuda" {
        // TorchScript profiles and then compiles in its first runs.
        (0..3).try_for_each(|_| run(&stream, &shift).map(drop))?;
        let (graph, results) = device.capture(|stream| run(stream, &shift))?;
        stream.fill(&mut shift, 10.0)?;
        stream.replay(&graph)?;
        let [_, sums] = results.into_array()?;
        assert_eq!(elements::<f32>(&stream, sums)?, [35.0, 41.0]);
    }
    Ok(())
}

fn a_script_runs(target: Target) -> Outcome {
    let (device, stream, path) = (target.device()?, target.stream()?, make(target, "script")?);
    // SAFETY: it is our own.
    let load = |method| unsafe { Operator::load_script(&device, &path, method) };
    check_forward(target, &load("forward")?)?;
    assert_fails(load("backward"), NotFound, &["forward", "describe"]);

    let describe = load("describe")?;
    // SAFETY: it only reads its weight.
    let (refused, described) =
        unsafe { (describe.call(&stream, (0,)), describe.call(&stream, ())?) };
    assert_fails(refused, Vendor, &["the scale is zero"]);
    drop(describe);
    let Value::Dictionary(mut entries) = described else {
        panic!("{described:?}");
    };
    let (key, scaled) = entries.pop().unwrap();
    assert!(matches!(key, Value::Text(key) if key == "scaled"));
    assert_eq!(elements::<f32>(&stream, scaled)?, [2.0, -2.0, 4.0]);
    assert!(matches!(&entries[0].1, Value::Tensor(weight) if weight.is_shared()));
    let weight = call(&stream, "aten::clone", (&entries[0].1,))?;
    assert_eq!(elements::<f32>(&stream, weight)?, [1.0, -1.0, 2.0]);
    Ok(())
}

fn a_package_runs(target: Target) -> Outcome {
    // SAFETY: it is our own.
    let model = unsafe { Operator::load_package(&target.device()?, make(target, "package")?) }?;
    check_forward(target, &model)
}

fn a_file_that_is_no_model_is_an_error(target: Target) -> Outcome {
    let (device, text) = (
        target.device()?,
        tempfile::NamedTempFile::with_suffix(".pt2")?,
    );
    std::fs::write(&text, "no archive, but long enough to be taken for one")?;
    for (path, kind) in [(text.path(), Vendor), ("/absent.pt2".as_ref(), NotFound)] {
        let name = [path.to_str().unwrap()];
        // SAFETY: neither holds any code.
        unsafe {
            assert_fails(Operator::load_script(&device, path, "forward"), kind, &name);
            assert_fails(Operator::load_package(&device, path), kind, &name);
        }
    }
    Ok(())
}

fn a_graph_keeps_what_torch_allocated(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let mut x = matrix(&stream)?;
    let work = |stream: &_, x: &_| {
        let gram = call(stream, "aten::mm", (x, &call(stream, "aten::t", (x,))?))?;
        let (sorted, _) = (call(stream, "aten::msort", (&gram,))?, gram);
        call(stream, "aten::sum", (&sorted,))?.into_tensor::<f32>()
    };
    // cuBLAS cannot start inside a capture.
    work(&stream, &x)?;
    let (graph, total) = device.capture(|stream| work(stream, &x))?;
    for round in 1..1000 {
        let churn = call(&stream, "aten::full", ([4], -1.0))?;
        stream.fill(x.storage_mut(), round as f32)?;
        stream.replay(&graph)?;
        assert_eq!(
            read(&stream, total.storage())?,
            [(12 * round * round) as f32]
        );
        assert_eq!(elements::<f32>(&stream, churn)?, [-1.0; 4]);
    }
    Ok(())
}
