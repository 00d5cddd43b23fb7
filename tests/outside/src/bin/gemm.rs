use gpubridge::{Device, Result, blas::Gemm};

fn main() -> Result<()> {
    let device = Device::open("auto")?; // or "host", "cuda:0", "rocm:0", "xla-host", "xla-cuda:0"
    let stream = device.stream()?;
    let a = stream.upload(&[1.0f32, 2.0, 3.0, 4.0])?;
    let b = stream.upload(&[5.0f32, 6.0, 7.0, 8.0])?;
    let mut c = stream.zeros::<f32>(4)?;
    stream.gemm(Gemm::new(2, 2, 2), &a, &b, &mut c)?; // m, n, k; row-major
    let c: Vec<f32> = stream.download(&c)?.wait()?; // or `.await?`
    assert_eq!(c, [19.0, 22.0, 43.0, 50.0]);
    Ok(())
}
