//! Non-maximum suppression: a typed Rust face for the two ops in plugins/nms.cu.
//!
//! A box is four numbers: left, top, right, bottom. From the best score down, a box is kept unless
//! its intersection over union with a kept box is above the threshold. The result is the kept
//! boxes' indices, best first; of equal scores the earlier comes first, and NaN comes last.

use std::sync::Arc;

use gpubridge::{Bounded, Buffer, Device, Op, Result, Returned, Stream, Tensor};

/// The ops, looked up once for one device.
#[derive(Clone, Debug)]
pub struct Nms {
    bounded: Op,
    exact: Op,
    threshold: f32,
}

impl Nms {
    /// Suppresses boxes whose overlap is above `threshold`.
    pub fn new(device: &Device, threshold: f32) -> Result<Self> {
        Ok(Self {
            bounded: device.op("nms_bounded")?,
            exact: device.op("nms")?,
            threshold,
        })
    }

    /// Queues the work, which fills `kept` with as many of the best boxes as it has room for.
    pub fn queue(
        &self,
        stream: &Stream,
        boxes: &Buffer<f32>,
        scores: &Buffer<f32>,
        kept: &mut Bounded<i64>,
    ) -> Result<()> {
        let boxes = Tensor::new(boxes, [scores.len(), 4])?;
        stream.call(&self.bounded, (boxes, scores, self.threshold, kept))
    }

    /// All the kept boxes, in a buffer of exactly that size.
    pub async fn run(
        &self,
        stream: &Stream,
        boxes: Arc<Buffer<f32>>,
        scores: Arc<Buffer<f32>>,
    ) -> Result<Buffer<i64>> {
        let boxes = Tensor::new(boxes, [scores.len(), 4])?;
        let args = (boxes, scores, self.threshold, Returned::<i64>::new());
        let (.., mut kept) = stream.call_blocking(&self.exact, args)?.await?;
        Ok(kept.take()?.into_storage())
    }
}
