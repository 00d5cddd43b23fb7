//! A dependency's kernel writes to a peer. Nothing refers to the code that fills in its state.

use gpubridge::shmem::{Options, World};
use gpubridge::{Device, Placement, Result};
use gpubridge_greeter as _;

fn pe(rank: usize) -> Result<Vec<i32>> {
    let device = Device::open("auto")?;
    let placement = Placement::new(&format!("greet {}", std::process::id()), rank, 2)?;
    let world = World::init_with(&device, Options::new().placement(placement))?;
    let (stream, mut inbox) = (device.stream()?, world.zeros::<i32>(1)?);
    stream.call(&device.op("greet")?, (&mut inbox,))?;
    stream.download(&inbox)?.wait()
}

fn main() -> Result<()> {
    let other = std::thread::spawn(|| pe(1));
    assert_eq!(pe(0)?, [101]);
    assert_eq!(other.join().unwrap()?, [100]);
    Ok(())
}
