//! Which part of a picture a tensor shows.

use bytemuck::{Pod, Zeroable};

/// Source pixels, for each pixel of the crop, that the widest filter reaches to either side.
const REACH: f64 = 3.0;

/// A resize followed by a centre crop, rounded as transformers rounds them. Where the crop is
/// larger than the resized picture, the rest is black.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Framing {
    resize: Resize,
    crop: [usize; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Resize {
    None,
    To([usize; 2]),
    ShortestEdge(usize),
}

/// `Placement` in resample.wgsl: a window of a picture, and the crop's place in that window.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct Placement {
    /// Where the picture starts in a buffer, and its row length, in pixels.
    pub start: u32,
    pub stride: u32,
    /// The pixels that filters may read.
    pub corner: [u32; 2],
    pub size: [u32; 2],
    /// The crop, relative to `corner`.
    pub origin: [f32; 2],
    pub extent: [f32; 2],
}

impl Framing {
    /// The whole picture, stretched to this width and height.
    pub fn whole(size: [usize; 2]) -> Self {
        Self::resized(size, size)
    }

    /// Stretches to `size`, then crops.
    pub fn resized(size: [usize; 2], crop: [usize; 2]) -> Self {
        Self {
            resize: Resize::To(size),
            crop,
        }
    }

    /// Scales the shorter side to `edge`, keeping the proportions, then crops.
    pub fn shortest_edge(edge: usize, crop: [usize; 2]) -> Self {
        Self {
            resize: Resize::ShortestEdge(edge),
            crop,
        }
    }

    /// Crops without resizing.
    pub fn cropped(crop: [usize; 2]) -> Self {
        Self {
            resize: Resize::None,
            crop,
        }
    }

    /// The crop's width and height.
    pub fn size(&self) -> [usize; 2] {
        self.crop
    }

    /// Places the crop in a picture of `size`, which is not empty.
    pub(super) fn place(&self, size: [usize; 2]) -> Placement {
        let resized = match self.resize {
            Resize::None => size,
            Resize::To(resized) => resized,
            Resize::ShortestEdge(edge) => {
                size.map(|side| edge.saturating_mul(side) / size[0].min(size[1]))
            }
        };
        let mut placement = Placement {
            stride: size[0] as u32,
            ..Placement::default()
        };
        for axis in 0..2 {
            let [len, resized, crop] =
                [size, resized, self.crop].map(|size| size[axis].max(1) as f64);
            let scale = len / resized;
            let (origin, extent) = (((resized - crop) / 2.0).trunc() * scale, crop * scale);
            let margin = REACH * scale.max(1.0);
            let first = (origin - margin).floor().max(0.0);
            let end = (origin + extent + margin).ceil().min(len);
            placement.corner[axis] = first as u32;
            placement.size[axis] = (end - first) as u32;
            placement.origin[axis] = (origin - first) as f32;
            placement.extent[axis] = extent as f32;
        }
        placement
    }
}
