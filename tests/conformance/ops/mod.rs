//! Users' C++.

use gpubridge_tests::{Case, Outcome, Target, case};

pub fn cases() -> Vec<Case> {
    vec![case!(scales).computes()]
}

fn scales(target: Target) -> Outcome {
    let stream = target.stream()?;
    let x = stream.upload(&[1.0f32, 2.0])?;
    let mut y = stream.zeros::<f32>(2)?;
    stream.call(&target.device()?.op("scale")?, (&x, &mut y, 2.0f32))?;
    assert_eq!(stream.download(&y)?.wait()?, [2.0, 4.0]);
    Ok(())
}
