//! Reads a photograph as phones and editors save it: upright, in 8-bit RGB.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};

use crate::outputs::is_iso_media;

const MAX_PIXELS: u64 = 1 << 28;
const MAX_FILE_BYTES: u64 = 2 << 30;
const MAX_DECODED_BYTES: u64 = 4 << 30;
const FORMATS: &str = "PNG, JPEG, WebP, GIF, BMP or TIFF";

/// Decodes by the file's content, whatever its name. Alpha is dropped, as transformers drops it.
pub fn photograph(path: &Path) -> Result<RgbImage> {
    let mut file = File::open(path)?;
    ensure!(
        file.metadata()?.len() <= MAX_FILE_BYTES,
        "larger than the limit of 2 GiB"
    );
    let mut bytes = Vec::new();
    file.by_ref().take(32).read_to_end(&mut bytes)?;
    ensure!(!bytes.is_empty(), "the file is empty");
    let format = match image::guess_format(&bytes) {
        _ if is_iso_media(&bytes) => {
            bail!("HEIC, AVIF and video are not supported; export it as {FORMATS}")
        }
        Ok(format) if format.reading_enabled() => format,
        _ => bail!("not a {FORMATS} image"),
    };
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    // The JPEG decoder would fill what is missing with grey, and say nothing.
    ensure!(
        format != ImageFormat::Jpeg || jpeg_is_whole(&bytes),
        "the JPEG is cut short"
    );

    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().context("could not be decoded")?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    ensure!(
        (1..=MAX_PIXELS).contains(&pixels),
        "{width}x{height} is outside the limit of 1 to {MAX_PIXELS} pixels"
    );
    // A damaged tag is no reason to refuse the picture.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).context("could not be decoded")?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// Whether an end marker follows the first scan. Segments are stepped over, because a thumbnail
/// inside one has an end marker of its own.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    let mut rest = &bytes[2..];
    loop {
        let skip = match *rest {
            [0xff, START_OF_SCAN, ..] => {
                return rest.windows(2).rev().any(|pair| pair == END_OF_IMAGE);
            }
            [0xff, 0xc0..=0xfe, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            [] => return false,
            // Padding between segments.
            _ => 1,
        };
        rest = rest.get(skip..).unwrap_or_default();
    }
}
