//! `gpubridge-infer embed` and `classify`, on tiny models against plain loops.

mod bert;
mod classify;
mod embed;
mod hub;
mod model;
mod refusals;
mod resnet;
#[cfg(feature = "cuda")]
mod standin;

use serde::de::DeserializeOwned;

use crate::support::Demo;

pub const INFER: &str = env!("CARGO_BIN_EXE_gpubridge-infer");

/// A subcommand and its arguments, with a tiny BERT as its `--model`.
pub fn with_bert(arguments: &str) -> Demo {
    bert::model().demo(arguments)
}

fn json_lines<T: DeserializeOwned>(output: &[u8]) -> Vec<T> {
    let lines = str::from_utf8(output).unwrap().lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
fn assert_close(ours: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(ours.len(), expected.len());
    let greatest = expected.iter().fold(0.0, |most, x| x.abs().max(most));
    for (ours, expected) in ours.iter().zip(expected) {
        let error = (ours - expected).abs();
        assert!(error <= tolerance * greatest, "{ours} is not {expected}");
    }
}
