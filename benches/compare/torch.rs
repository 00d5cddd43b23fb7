//! A small operator of libtorch's: through the bridge, from C++ and from Python.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Result, ensure};
use gpubridge::torch::{Keyword, Operator};
use serde_json::json;

use crate::comparison::{BARE, Comparison, Peer, Target, looped, queued};
use crate::python::{Process, timed};
use crate::suite::Suite;

pub fn compare(suite: &mut Suite) {
    if ["host", "cuda"].contains(&suite.device.platform().name()) {
        suite.throughput("torch/add-out", |suite, _| add(suite, false));
        suite.throughput("torch/add", |suite, _| add(suite, true));
    }
}

fn add(suite: &Suite, allocates: bool) -> Result<Comparison> {
    // The peers compute on the calling thread too.
    let stream = suite.device.immediate_stream()?;
    let ones = || -> Result<_> {
        Ok([
            stream.full(4, 1.0f32)?,
            stream.full(4, 1.0)?,
            stream.zeros(4)?,
        ])
    };
    let (add, add_out) = (
        Operator::find("aten::add.Tensor")?,
        Operator::find("aten::add.out")?,
    );

    let [a, b, mut c] = ones()?;
    // SAFETY: `add` checks its arguments.
    let sum = unsafe { add.call(&stream, (&a, &b)) }?.into_tensor::<f32>()?;
    ensure!(
        stream.download(sum.storage())?.wait()? == [2.0; 4],
        "the sum is wrong"
    );
    let mut comparison = Comparison::new(queued(&stream, move |stream| {
        // SAFETY: as above.
        unsafe {
            match allocates {
                true => add.call(stream, (&a, &b))?,
                false => add_out.call(stream, (&a, &b, Keyword("out", &mut c)))?,
            }
        };
        Ok(())
    }));

    for (peer, op) in [
        (BARE, "torch_add_loop"),
        ("C++, by name", "torch_boxed_add_loop"),
    ] {
        let (in_a_loop, [a, b, mut c]) = (suite.device.op(op)?, ones()?);
        let bare = looped(&stream, move |stream, count| {
            Ok(stream.call(&in_a_loop, (&a, &b, &mut c, allocates, count))?)
        });
        comparison.peer(peer, Some(Target::AddedNs(200.0)), bare);
    }

    let device = if suite.is_cuda() {
        suite.device.to_string()
    } else {
        "cpu".into()
    };
    let python = || -> Result<_> {
        let process = Process::start(&suite.python.interpreter, include_str!("../torch_peer.py"))?;
        let request = json!({ "device": device, "allocates": allocates });
        let mut routine = timed(Rc::new(RefCell::new(process)), request);
        routine(1).map(|_| routine)
    };
    comparison.peers.push(Peer {
        name: "Python",
        routine: python().map_err(|error| format!("{error:#}")),
        target: Some(Target::Speedup(2.0)),
    });
    Ok(comparison)
}
