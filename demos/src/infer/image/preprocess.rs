//! What preprocessor_config.json says to do to an image: the steps of `ConvNextImageProcessor`.

use anyhow::{Context, Result, bail, ensure};
use gpubridge::Attributes;
use image::RgbImage;
use serde::Deserialize;
use serde_json::Value;

use super::resample::{Axis, Filter, resize};
use crate::infer::files::{Files, ensure_absent};

const FILE: &str = "preprocessor_config.json";
/// From this size up, an image is squashed to a square instead of cropped.
const SQUASHING_SIZE: usize = 384;
const MAX_SIZE: usize = 4096;

/// With transformers' defaults.
#[derive(Deserialize)]
#[serde(default)]
struct Settings {
    do_resize: bool,
    size: Value,
    crop_pct: Option<f64>,
    resample: u32,
    do_rescale: bool,
    rescale_factor: f32,
    do_normalize: bool,
    image_mean: [f32; 3],
    image_std: [f32; 3],
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            do_resize: true,
            size: SQUASHING_SIZE.into(),
            crop_pct: None,
            resample: 3,
            do_rescale: true,
            rescale_factor: 1.0 / 255.0,
            do_normalize: true,
            image_mean: [0.5; 3],
            image_std: [0.5; 3],
        }
    }
}

pub struct Preprocessor {
    /// The side of the square that the network sees.
    pub size: usize,
    /// What the shorter side becomes before the crop, if there is one.
    shorter_side: Option<usize>,
    filter: Filter,
    scale: [f32; 3],
    offset: [f32; 3],
}

impl Preprocessor {
    pub fn read(files: &Files) -> Result<Self> {
        let json: Value = files.json(FILE)?;
        for key in ["image_processor_type", "feature_extractor_type"] {
            if let Some(class) = json[key].as_str().filter(|c| !c.starts_with("ConvNext")) {
                bail!("`{key}` in {FILE} is `{class}`; only ConvNext's is supported");
            }
        }
        ensure_absent(&json, FILE, &["do_center_crop", "do_pad"])?;
        Self::new(&files.json(FILE)?).with_context(|| format!("reading {FILE}"))
    }

    fn new(settings: &Settings) -> Result<Self> {
        ensure!(settings.do_resize, "`do_resize: false` is not supported");
        let stated = &settings.size;
        let size = (stated.as_u64().or(stated["shortest_edge"].as_u64()))
            .map(|size| size as usize)
            .filter(|size| (1..=MAX_SIZE).contains(size))
            .with_context(|| {
                format!("`size` is {stated}; only a `shortest_edge` up to {MAX_SIZE} is supported")
            })?;
        let share = settings.crop_pct.unwrap_or(0.875);
        ensure!(
            (0.01..=1.0).contains(&share),
            "`crop_pct` is {share}; only 0.01 to 1 is supported"
        );
        let factor = match settings.do_rescale {
            true => settings.rescale_factor,
            false => 1.0,
        };
        let (means, deviations) = match settings.do_normalize {
            true => (settings.image_mean, settings.image_std),
            false => ([0.0; 3], [1.0; 3]),
        };
        Ok(Self {
            size,
            shorter_side: (size < SQUASHING_SIZE).then_some((size as f64 / share) as usize),
            filter: Filter::numbered(settings.resample)?,
            scale: deviations.map(|deviation| factor / deviation),
            offset: std::array::from_fn(|channel| -means[channel] / deviations[channel]),
        })
    }

    /// For the op `normalize_pixels`, which does the steps that follow [`square`](Self::square).
    pub fn levels(&self) -> Attributes {
        Attributes::new()
            .set("scale", self.scale)
            .set("offset", self.offset)
    }

    /// Resizes and crops.
    pub fn square(&self, image: &RgbImage) -> Result<Vec<u8>> {
        let sides = [image.width(), image.height()].map(|side| side as usize);
        let shorter = sides[0].min(sides[1]);
        ensure!(shorter > 0, "the image is empty");
        let [across, down] = sides.map(|side| {
            let size = (self.shorter_side).map_or(self.size, |target| target * side / shorter);
            let margin = (size - self.size) / 2;
            let kept = margin..margin + self.size;
            Axis { size, kept }
        });
        Ok(resize(image, &across, &down, self.filter).into_flattened())
    }
}
