//! Images, as a graph names them.

use std::fmt;
use std::ops::Range;

use crosswire_scheduler::Mode;
use crosswire_vulkan::{Format, Sampler, Shape};

use super::buffer::Resource;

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

    /// The number of mip levels.
    pub fn level_count(&self) -> u32 {
        self.0.levels
    }
}

impl fmt::Display for ImageDesc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([width, height, third], format) = (self.size(), self.format());
        match self.0.shape {
            Shape::Flat => write!(f, "{width}x{height} {format:?}")?,
            Shape::Layers(_) => write!(f, "{third} layers of {width}x{height} {format:?}")?,
            Shape::Volume(_) => write!(f, "{width}x{height}x{third} {format:?}")?,
        }
        match self.0.levels {
            1 => Ok(()),
            levels => write!(f, " with {levels} levels"),
        }
    }
}

/// An image in a graph, or one mip level of it. Copying the handle copies no data.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    pub(crate) resource: Resource,
    pub(crate) desc: ImageDesc,
    pub(crate) level: Option<u32>,
}

/// An image that a step reads.
#[derive(Clone, Copy, Debug)]
pub struct ImageRead(pub(crate) Image, pub(crate) Option<Sampler>);

/// An image that a step writes or updates.
#[derive(Clone, Copy, Debug)]
pub struct ImageWrite(pub(crate) Image, pub(crate) Mode);

impl Image {
    /// The whole image's format and size.
    pub fn desc(&self) -> ImageDesc {
        self.desc
    }

    /// One mip level. Steps that touch different levels do not wait for each other.
    #[must_use]
    pub fn level(self, level: u32) -> Self {
        let level = Some(level);
        Self { level, ..self }
    }

    /// The width, the height, and the layers or depth of this handle's first level.
    pub fn size(&self) -> [u32; 3] {
        self.desc.0.size(self.levels().start)
    }

    /// The size of this handle's texels when packed tightly, as a copy to a buffer leaves them.
    pub fn bytes(&self) -> usize {
        let bytes = self.byte_range();
        (bytes.end - bytes.start) as usize
    }

    /// Declares that a step reads the image. A kernel gets a surface.
    pub fn read(self) -> ImageRead {
        ImageRead(self, None)
    }

    /// Declares that a step samples the image. A kernel gets a texture object, and a GLSL shader a
    /// combined sampler. A WGSL shader takes [`read`](Self::read) and the [`Sampler`] apart.
    pub fn sampled(self, sampler: Sampler) -> ImageRead {
        ImageRead(self, Some(sampler))
    }

    /// Declares that a step writes every texel, and that the old contents are discarded.
    pub fn write(self) -> ImageWrite {
        ImageWrite(self, Mode::Write)
    }

    /// Declares that a step changes texels, and needs the old contents.
    pub fn update(self) -> ImageWrite {
        ImageWrite(self, Mode::Update)
    }

    pub(crate) fn levels(&self) -> Range<u32> {
        self.level.map_or(0..self.desc.0.levels, |level| {
            level..level.saturating_add(1)
        })
    }

    /// The scheduler sees an image as its levels, packed tightly.
    pub(crate) fn byte_range(&self) -> Range<u64> {
        let Range { start, end } = self.levels();
        let offset = |level: u32| self.desc.0.level_offset(level.min(self.desc.0.levels));
        offset(start)..offset(end)
    }
}
