//! Scores two samples with our GEMM, and has libtorch pick each one's likeliest class.

use gpubridge::blas::Gemm;
use gpubridge::torch::{Keyword, Operator};
use gpubridge::{Device, Result, Tensor};

fn main() -> Result<()> {
    let device = Device::open(&std::env::args().nth(1).unwrap_or("auto".into()))?;
    let stream = device.stream()?;
    let softmax = Operator::find("aten::softmax.int")?;
    let max = Operator::find("aten::max.dim")?;

    let samples = stream.upload(&[1.0f32, 0.0, 0.0, 1.0])?;
    let weights = stream.upload(&[0.0f32, 1.0, 3.0, 2.0, 0.0, 0.0])?;
    let mut scores = Tensor::new(stream.zeros::<f32>(6)?, [2, 3])?;
    stream.gemm(Gemm::new(2, 3, 2), &samples, &weights, scores.storage_mut())?;

    // SAFETY: both operators check their arguments, and only read them.
    let [chances, classes] = unsafe {
        let all = softmax.call(&stream, (&scores, Keyword("dim", -1)))?;
        max.call(&stream, (&all, 1))?.into_array()?
    };
    let chances = stream.download(chances.into_tensor::<f32>()?.storage())?;
    let classes = stream.download(classes.into_tensor::<i64>()?.storage())?;
    println!("{device}: {:?} at {:.2?}", classes.wait()?, chances.wait()?);
    Ok(())
}
