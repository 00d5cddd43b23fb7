//! Resizes as PIL does, to the bit: a filter that widens when shrinking, along rows and then along
//! columns, in fixed point. Only the pixels that a crop keeps are computed.

use std::f64::consts::PI;
use std::ops::Range;

use anyhow::{Result, bail};
use image::RgbImage;

const FRACTION_BITS: u32 = 22;

#[derive(Clone, Copy)]
pub struct Filter {
    radius: f64,
    weight: fn(f64) -> f64,
}

impl Filter {
    /// From a value of `PIL.Image.Resampling`.
    pub fn numbered(resample: u32) -> Result<Self> {
        let (radius, weight): (_, fn(f64) -> f64) = match resample {
            1 => (3.0, |x| sinc(x) * sinc(x / 3.0)),
            2 => (1.0, |x| 1.0 - x),
            3 => (2.0, |x| match x < 1.0 {
                true => (1.5 * x - 2.5) * x * x + 1.0,
                false => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
            }),
            _ => bail!(
                "`resample` is {resample}; only 1 (Lanczos), 2 (bilinear) and 3 (bicubic) are supported"
            ),
        };
        Ok(Self { radius, weight })
    }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 {
        1.0
    } else {
        (PI * x).sin() / (PI * x)
    }
}

/// What happens along one axis: it is resized to `size`, and then cropped to `kept`.
pub struct Axis {
    pub size: usize,
    pub kept: Range<usize>,
}

/// The source pixels that make one of the result's.
struct Taps {
    sources: Range<usize>,
    weights: Vec<i32>,
}

impl Taps {
    fn along(source_size: usize, axis: &Axis, filter: Filter) -> Vec<Self> {
        let scale = source_size as f64 / axis.size as f64;
        let stretch = scale.max(1.0);
        let taps = |index: usize| {
            let (centre, reach) = ((index as f64 + 0.5) * scale, filter.radius * stretch);
            let edge = |at: f64| ((at + 0.5) as usize).min(source_size);
            let sources = edge(centre - reach)..edge(centre + reach);
            let weight = |source: usize| {
                let distance = (source as f64 + 0.5 - centre).abs() / stretch;
                (filter.weight)(distance.min(filter.radius))
            };
            let total: f64 = sources.clone().map(weight).sum();
            let fixed = |source| (weight(source) / total * f64::from(1 << FRACTION_BITS)).round();
            let weights = sources.clone().map(|source| fixed(source) as i32).collect();
            Self { sources, weights }
        };
        axis.kept.clone().map(taps).collect()
    }

    fn mix(&self, pixel: impl Fn(usize) -> [u8; 3]) -> [u8; 3] {
        let mut sums = [1 << (FRACTION_BITS - 1); 3];
        for (source, weight) in self.sources.clone().zip(&self.weights) {
            for (sum, level) in sums.iter_mut().zip(pixel(source)) {
                *sum += i32::from(level) * weight;
            }
        }
        sums.map(|sum| (sum >> FRACTION_BITS).clamp(0, 255) as u8)
    }
}

/// The kept pixels, row by row. Neither the image nor the crop is empty.
pub fn resize(image: &RgbImage, across: &Axis, down: &Axis, filter: Filter) -> Vec<[u8; 3]> {
    let (pixels, _) = image.as_raw().as_chunks::<3>();
    let width = image.width() as usize;
    let columns = Taps::along(width, across, filter);
    let rows = Taps::along(image.height() as usize, down, filter);

    let (top, bottom) = (rows[0].sources.start, rows[rows.len() - 1].sources.end);
    let mut narrowed = Vec::with_capacity((bottom - top) * columns.len());
    for row in pixels[top * width..bottom * width].chunks(width) {
        narrowed.extend(columns.iter().map(|taps| taps.mix(|x| row[x])));
    }
    let mut resized = Vec::with_capacity(rows.len() * columns.len());
    for taps in &rows {
        let pixel = |x: usize| taps.mix(|y| narrowed[(y - top) * columns.len() + x]);
        resized.extend((0..columns.len()).map(pixel));
    }
    resized
}
