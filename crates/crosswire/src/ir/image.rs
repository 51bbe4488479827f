//! Images' formats and sizes, and the mip levels that an operand names.

use std::fmt;
use std::ops::Range;

use crosswire_vulkan::{Format, Shape};

use super::{Flaw, Resource};

/// An image's format and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageDesc(pub(crate) crosswire_vulkan::ImageDesc);

impl ImageDesc {
    /// A 2D image with one mip level.
    pub fn new(format: Format, width: u32, height: u32) -> Self {
        Self(crosswire_vulkan::ImageDesc {
            format,
            width,
            height,
            shape: Shape::Flat,
            levels: 1,
            samples: 1,
            cube: false,
        })
    }

    /// Makes it an array of 2D layers.
    #[must_use]
    pub fn layers(mut self, layers: u32) -> Self {
        self.0.shape = Shape::Layers(layers);
        self
    }

    /// Makes it a 3D image.
    #[must_use]
    pub fn depth(mut self, depth: u32) -> Self {
        self.0.shape = Shape::Volume(depth);
        self
    }

    /// Gives it mip levels.
    #[must_use]
    pub fn levels(mut self, levels: u32) -> Self {
        self.0.levels = levels;
        self
    }

    /// Makes it a cube map: six square layers, which face +x, -x, +y, -y, +z and -z. With
    /// [`layers`](Self::layers) that are a multiple of six, it is an array of cubes.
    #[must_use]
    pub fn cube(mut self) -> Self {
        if self.0.shape == Shape::Flat {
            self.0.shape = Shape::Layers(6);
        }
        self.0.cube = true;
        self
    }

    /// Gives each texel several samples, for antialiasing. Every device allows 4.
    ///
    /// Only passes and shaders can use such an image. [`Pass::resolve`](crate::Pass::resolve) makes a plain one of it.
    #[must_use]
    pub fn samples(mut self, samples: u32) -> Self {
        self.0.samples = samples;
        self
    }

    /// The texel format.
    pub fn format(&self) -> Format {
        self.0.format
    }

    /// The width, the height, and the layers or depth of level 0.
    pub fn size(&self) -> [u32; 3] {
        self.0.size(0)
    }

    /// Whether it is an array of layers, even of one.
    pub fn is_layered(&self) -> bool {
        matches!(self.0.shape, Shape::Layers(_))
    }

    /// Whether it is a 3D image, even one slice deep.
    pub fn is_3d(&self) -> bool {
        matches!(self.0.shape, Shape::Volume(_))
    }

    /// The size of all its levels, packed tightly.
    pub(crate) fn bytes(&self) -> u64 {
        self.0.level_offset(self.0.levels)
    }

    /// The levels whose packed texels overlap these bytes.
    pub(crate) fn levels_in(&self, bytes: &Range<u64>) -> Range<u32> {
        let starts = || (0..self.0.levels).map(|level| self.0.level_offset(level));
        let first = starts()
            .skip(1)
            .filter(|&start| start <= bytes.start)
            .count();
        first as u32..starts().filter(|&start| start < bytes.end).count() as u32
    }

    /// The number of mip levels.
    pub fn level_count(&self) -> u32 {
        self.0.levels
    }

    /// The number of samples in each texel.
    pub fn sample_count(&self) -> u32 {
        self.0.samples
    }

    /// Why CUDA cannot map such an image, and what to do about it.
    pub(crate) fn unfit_for_cuda(&self) -> Option<(&'static str, &'static str)> {
        if self.0.samples > 1 {
            return Some((
                "is multisampled",
                "`resolve` it in its pass, and use the result",
            ));
        }
        if self.0.cube {
            return Some(CUBE_IN_CUDA);
        }
        let help = "`copy` it to a buffer, or write depth to an R32Float image as well";
        (self.format().is_depth()).then_some(("has a depth format", help))
    }
}

/// NVIDIA's Vulkan may space a cube's faces otherwise than CUDA spaces layers.
pub(crate) const CUBE_IN_CUDA: (&str, &str) = (
    "is a cube map",
    "`copy` it to or from a buffer, or an image with plain layers",
);

impl fmt::Display for ImageDesc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([width, height, third], format) = (self.size(), self.format());
        match self.0.shape {
            Shape::Flat => write!(f, "{width}x{height} {format:?}")?,
            Shape::Layers(_) => write!(f, "{third} layers of {width}x{height} {format:?}")?,
            Shape::Volume(_) => write!(f, "{width}x{height}x{third} {format:?}")?,
        }
        if self.0.cube {
            write!(f, " as a cube map")?;
        }
        match (self.0.levels, self.0.samples) {
            (1, 1) => Ok(()),
            (1, samples) => write!(f, " with {samples} samples"),
            (levels, _) => write!(f, " with {levels} levels"),
        }
    }
}

/// An image resource, or one mip level of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ImageRange {
    pub resource: Resource,
    pub desc: ImageDesc,
    pub level: Option<u32>,
}

impl ImageRange {
    pub fn whole(resource: Resource, desc: ImageDesc) -> Self {
        let level = None;
        Self {
            resource,
            desc,
            level,
        }
    }

    pub fn flaw(&self) -> Option<Flaw> {
        let levels = self.desc.0.levels;
        let missing = self.level.filter(|&level| level >= levels);
        missing.map(|level| Flaw::Level { level, levels })
    }

    pub fn levels(&self) -> Range<u32> {
        let one = |level: u32| level..level.saturating_add(1);
        self.level.map_or(0..self.desc.0.levels, one)
    }

    /// The width, the height, and the layers or depth of its first level.
    pub fn size(&self) -> [u32; 3] {
        self.desc.0.size(self.levels().start)
    }

    /// The scheduler sees an image as its levels, packed tightly.
    pub fn byte_range(&self) -> Range<u64> {
        let Range { start, end } = self.levels();
        let offset = |level: u32| self.desc.0.level_offset(level.min(self.desc.0.levels));
        offset(start)..offset(end)
    }
}
