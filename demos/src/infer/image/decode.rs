//! Reads a photo as transformers' `load_image` does: upright, and with any alpha dropped.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};

/// About where PIL starts to refuse. A small file can claim far more.
const MAX_PIXELS: u64 = 180_000_000;
const MAX_BYTES: u64 = 1 << 30;

/// Decodes a JPEG, PNG, WebP, GIF, TIFF or BMP file, whatever its name. It may be a pipe.
pub fn read_image(path: &Path) -> Result<RgbImage> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(32).read_to_end(&mut bytes)?;
    let format = image::guess_format(&bytes)
        .ok()
        .filter(ImageFormat::reading_enabled)
        .context("it is not a JPEG, PNG, WebP, GIF, TIFF or BMP image")?;
    let read = file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    ensure!((read as u64) < MAX_BYTES, "it is over 1 GiB");
    ensure!(
        format != ImageFormat::Jpeg || has_jpeg_end(&bytes),
        "the JPEG is cut off"
    );

    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    ensure!(
        (1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))),
        "it is {width} x {height}; an image may have 1 to {MAX_PIXELS} pixels"
    );
    // Damaged metadata does not spoil the picture.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// The decoder would fill what is missing with grey. Only the picture's own segments are looked at,
/// since a thumbnail inside one has an end too, and some cameras append data.
fn has_jpeg_end(file: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let mut rest = &file[2..];
    while let &[0xff, marker, high, low, ..] = rest
        && ![START_OF_SCAN, 0xff].contains(&marker)
    {
        let length = usize::from(u16::from_be_bytes([high, low]));
        rest = rest.get(2 + length..).unwrap_or_default();
    }
    rest.windows(2).rev().any(|pair| pair == [0xff, 0xd9])
}
