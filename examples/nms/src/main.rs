//! Picks detections in a tokio program: `cargo run -p gpubridge-nms [DEVICE]`.

use std::sync::Arc;

use gpubridge::{Device, Result};
use gpubridge_nms::Nms;

/// Two views of one object, two of another, and one that stands alone.
const BOXES: [[f32; 4]; 5] = [
    [10.0, 10.0, 50.0, 50.0],
    [12.0, 11.0, 52.0, 51.0],
    [100.0, 80.0, 160.0, 140.0],
    [98.0, 82.0, 158.0, 138.0],
    [200.0, 20.0, 230.0, 60.0],
];
const FRAMES: [[f32; 5]; 2] = [[0.9, 0.8, 0.6, 0.7, 0.3], [0.2, 0.4, 0.8, 0.1, 0.9]];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let device = Device::open(&std::env::args().nth(1).unwrap_or("auto".into()))?;
    let stream = device.stream()?;
    let nms = Nms::new(&device, 0.5)?;
    println!("on {device}");

    // The bounded form waits for nothing, so it is captured once and replayed for each frame.
    let boxes = stream.upload(BOXES.as_flattened())?;
    let mut scores = stream.zeros::<f32>(BOXES.len())?;
    let mut best = stream.bounded::<i64>(2)?;
    let (graph, ()) = device.capture(|stream| nms.queue(stream, &boxes, &scores, &mut best))?;
    for frame in &FRAMES {
        stream.upload_into(frame, &mut scores)?;
        stream.replay(&graph)?;
        println!("best two: {:?}", stream.download_bounded(&best)?.await?);
    }

    // The other form runs on gpubridge's pool, and this thread is free meanwhile.
    let kept = nms.run(&stream, Arc::new(boxes), Arc::new(scores)).await?;
    println!("all kept: {:?}", stream.download(&kept)?.await?);
    Ok(())
}
