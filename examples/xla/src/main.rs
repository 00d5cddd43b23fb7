//! Calls StreamExecutor code on `xla-host`, or on the device that is named.

use std::process::ExitCode;

use gpubridge::{Device, Result};

fn run(name: &str) -> Result<()> {
    let device = Device::open(name)?;
    let (stream, delay) = (device.stream()?, device.op("delay")?);
    let signal = stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0])?;
    let mut delayed = stream.full(5, f32::NAN)?;
    stream.call(&delay, (&signal, &mut delayed, 2u64))?;
    println!("on {device}: {:?}", stream.download(&delayed)?.wait()?);
    Ok(())
}

fn main() -> ExitCode {
    let name = std::env::args().nth(1).unwrap_or("xla-host".into());
    let failure = run(&name).inspect_err(|error| eprintln!("xla-delay: {error}"));
    failure.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
