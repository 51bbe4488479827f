//! Samplers.

use vulkano::image::sampler::{self, SamplerAddressMode, SamplerCreateInfo, SamplerMipmapMode};

/// How a sampler reads between texels and between mip levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest texel.
    Nearest,
    /// A weighted mean of the neighbours.
    Linear,
}

/// What a sampler reads outside the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wrap {
    /// The nearest edge.
    Clamp,
    /// The image again.
    Repeat,
    /// The image again, mirrored.
    Mirror,
}

/// A way to read an image at coordinates from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sampler {
    /// How it reads between texels.
    pub filter: Filter,
    /// What it reads outside the image.
    pub wrap: Wrap,
}

impl Sampler {
    /// Reads the nearest texel, clamped to the edge.
    pub const NEAREST: Self = Self {
        filter: Filter::Nearest,
        wrap: Wrap::Clamp,
    };
    /// Interpolates, clamped to the edge.
    pub const LINEAR: Self = Self {
        filter: Filter::Linear,
        wrap: Wrap::Clamp,
    };

    /// Changes what is read outside the image.
    #[must_use]
    pub const fn wrap(self, wrap: Wrap) -> Self {
        Self { wrap, ..self }
    }

    pub(crate) fn create_info(self) -> SamplerCreateInfo {
        let (filter, mipmap_mode) = match self.filter {
            Filter::Nearest => (sampler::Filter::Nearest, SamplerMipmapMode::Nearest),
            Filter::Linear => (sampler::Filter::Linear, SamplerMipmapMode::Linear),
        };
        let address = match self.wrap {
            Wrap::Clamp => SamplerAddressMode::ClampToEdge,
            Wrap::Repeat => SamplerAddressMode::Repeat,
            Wrap::Mirror => SamplerAddressMode::MirroredRepeat,
        };
        SamplerCreateInfo {
            mag_filter: filter,
            min_filter: filter,
            mipmap_mode,
            address_mode: [address; 3],
            lod: 0.0..=sampler::LOD_CLAMP_NONE,
            ..Default::default()
        }
    }
}
