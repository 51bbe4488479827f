//! Photographs of any size, cut down on the host to fit slots of one size.

use std::fmt;

use rayon::prelude::*;

use super::Framing;
use super::framing::Placement;
use crate::{Error, Result};

/// A slot holds this many source pixels for each of the crop's, along each side. A photograph
/// that needs more is averaged down first, which leaves the GPU's filter at least three: at that
/// ratio the two stages differ little from one.
const OVERSAMPLING: usize = 6;
/// Room for the filters' reach, in pixels of the crop.
const MARGINS: usize = 8;
/// A slot is then at most 64 MiB, half of the least that Vulkan lets a shader bind.
const MAX_SLOT_SIDE: usize = 4096;

/// The part of a photograph that a [`Framing`] needs, as RGBA8.
#[derive(Clone)]
pub struct Photo {
    pub(super) pixels: Vec<u32>,
    pub(super) placement: Placement,
}

impl fmt::Debug for Photo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Photo")
            .field("size", &self.placement.size)
            .finish_non_exhaustive()
    }
}

impl Framing {
    /// The most pixels, across and down, that a [`Photo`] made by this framing has.
    pub(super) fn slot(&self) -> [usize; 2] {
        self.size()
            .map(|side| ((side.min(MAX_SLOT_SIDE) + MARGINS) * OVERSAMPLING).min(MAX_SLOT_SIDE))
    }

    /// The GPU memory that each photograph of a batch takes, whatever its size.
    pub fn photo_bytes(&self) -> usize {
        self.slot().iter().product::<usize>() * size_of::<u32>()
    }

    /// Takes what the crop needs from rows of RGB8 pixels. A photograph with over six pixels to
    /// each of the crop's is averaged down by a whole factor, so that any size fits a slot.
    pub fn photo(&self, rgb: &[u8], size: [usize; 2]) -> Result<Photo> {
        let ([width, height], (rgb_pixels, rest)) = (size, rgb.as_chunks::<3>());
        let fits = width.checked_mul(height) == Some(rgb_pixels.len()) && rest.is_empty();
        if !fits || !(1..=u32::MAX as usize).contains(&rgb_pixels.len()) {
            let problem = format!(
                "{} bytes are not a picture of {width}x{height} RGB pixels",
                rgb.len()
            );
            return Err(Error::invalid(problem));
        }
        let window = self.place(size);
        let [left, top] = window.corner.map(|n| n as usize);
        let len = window.size.map(|n| n as usize);
        let factor = [0, 1].map(|axis| len[axis].div_ceil(self.slot()[axis]));
        let reduced = [0, 1].map(|axis| len[axis].div_ceil(factor[axis]));

        let mut pixels = vec![0; reduced[0] * reduced[1]];
        pixels
            .par_chunks_mut(reduced[0])
            .enumerate()
            .for_each(|(y, dst)| {
                let rows = y * factor[1]..((y + 1) * factor[1]).min(len[1]);
                let rows = rows.map(|row| &rgb_pixels[(top + row) * width + left..][..len[0]]);
                average(rows, factor[0], dst);
            });
        let shrunk = |lengths: [f32; 2]| [0, 1].map(|axis| lengths[axis] / factor[axis] as f32);
        let placement = Placement {
            stride: reduced[0] as u32,
            size: reduced.map(|n| n as u32),
            origin: shrunk(window.origin),
            extent: shrunk(window.extent),
            ..Placement::default()
        };
        Ok(Photo { pixels, placement })
    }
}

/// Averages boxes of `factor` columns of all the rows.
fn average<'a>(rows: impl Iterator<Item = &'a [[u8; 3]]>, factor: usize, dst: &mut [u32]) {
    // Red, green, blue and a count.
    let mut sums = vec![[0u64; 4]; dst.len()];
    for row in rows {
        for (sum, pixels) in sums.iter_mut().zip(row.chunks(factor)) {
            for &[red, green, blue] in pixels {
                sum[0] += u64::from(red);
                sum[1] += u64::from(green);
                sum[2] += u64::from(blue);
                sum[3] += 1;
            }
        }
    }
    for (dst, [red, green, blue, count]) in dst.iter_mut().zip(sums) {
        let mean = |sum: u64| ((sum + count / 2) / count) as u8;
        *dst = u32::from_le_bytes([mean(red), mean(green), mean(blue), u8::MAX]);
    }
}
