use gpubridge::{Device, Result};

fn main() -> Result<()> {
    let device = Device::open("auto")?;
    let stream = device.stream()?;
    let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
    let mut y = stream.zeros::<f32>(3)?;
    let scale = device.op("scale")?;
    stream.call(&scale, (&x, &mut y, 2.0f32))?; // count, types and mutability are checked; a throw is an Err
    assert_eq!(stream.download(&y)?.wait()?, [2.0, 4.0, 6.0]);
    Ok(())
}
