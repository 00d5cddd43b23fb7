//! For against_pytorch.py: runs the layer on each line of its input, and leaves the result in a file `y`.

use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use gpubridge::dnn::Float;
use gpubridge::{Device, Stream, bf16, f16};
use gpubridge_benches::Request;

fn run<T: Float>(request: &Request, stream: &Stream) -> Result<()> {
    let (step, mut y) = request.prepare::<T>(stream)?;
    step(stream, &mut y)?;
    let y = stream.download(&y)?.wait()?;
    Ok(fs::write(
        request.folder.join("y"),
        bytemuck::cast_slice(&y),
    )?)
}

fn main() -> Result<()> {
    let device = env::args()
        .nth(1)
        .context("usage: run-layers DEVICE < REQUESTS")?;
    let stream = Device::open(&device)?.stream()?;
    for line in io::stdin().lines() {
        let line = line?;
        let request: Request = serde_json::from_str(&line)?;
        let outcome = match request.dtype.as_str() {
            "f16" => run::<f16>(&request, &stream),
            "bf16" => run::<bf16>(&request, &stream),
            "f32" => run::<f32>(&request, &stream),
            other => bail!("there is no type `{other}`"),
        };
        if let Err(error) = outcome {
            eprintln!("{error:#}: {line}");
        }
    }
    Ok(())
}
