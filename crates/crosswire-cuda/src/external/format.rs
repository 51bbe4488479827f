//! Describes images and samplers, and turns them into the driver's descriptors.

use crate::error::ensure;
use crate::{Error, Result, abi};

/// What a channel's bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChannelKind {
    /// An unsigned integer.
    Uint,
    /// A signed integer.
    Sint,
    /// An unsigned integer that a texture reads as 0 to 1.
    Unorm,
    /// A signed integer that a texture reads as -1 to 1.
    Snorm,
    /// Eight bits that a texture decodes from sRGB to linear.
    Srgb,
    /// A floating-point number.
    Float,
}

/// A texel's format. CUDA sees channels in memory order: in BGRA, `x` is blue. Surfaces always
/// move the stored bits, with no conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Texel {
    kind: ChannelKind,
    bits: u32,
    channels: u32,
}

impl Texel {
    /// A format of 1, 2 or 4 channels with 8, 16 or 32 bits each.
    pub fn new(kind: ChannelKind, bits: u32, channels: u32) -> Result<Self> {
        ensure!(
            matches!(channels, 1 | 2 | 4),
            "CUDA images have 1, 2 or 4 channels, not {channels}\nhelp: use RGBA in place of RGB"
        );
        let widths: &[u32] = match kind {
            ChannelKind::Uint | ChannelKind::Sint => &[8, 16, 32],
            ChannelKind::Unorm | ChannelKind::Snorm => &[8, 16],
            ChannelKind::Srgb => &[8],
            ChannelKind::Float => &[16, 32],
        };
        ensure!(
            widths.contains(&bits),
            "CUDA has no {kind:?} channel of {bits} bits\nhelp: use one of {widths:?} bits"
        );
        Ok(Texel {
            kind,
            bits,
            channels,
        })
    }

    /// The texel of a `DXGI_FORMAT`, or why CUDA cannot share that format.
    pub fn from_dxgi(format: u32) -> Result<Self> {
        use ChannelKind::*;
        // Most formats come in runs that differ only in kind.
        const WIDE: [ChannelKind; 3] = [Float, Uint, Sint];
        const NARROW: [ChannelKind; 5] = [Float, Unorm, Uint, Snorm, Sint];
        let kind = |run: &[ChannelKind], first: u32| run[(format - first) as usize];
        let refuse = |what: &str, help: &str| {
            Err(Error::Invalid(format!(
                "DXGI format {format} is {what}, which CUDA cannot share\nhelp: {help}"
            )))
        };
        match format {
            2..=4 => Self::new(kind(&WIDE, 2), 32, 4),
            10..=14 => Self::new(kind(&NARROW, 10), 16, 4),
            16..=18 => Self::new(kind(&WIDE, 16), 32, 2),
            28..=32 => Self::new(kind(&[Unorm, Srgb, Uint, Snorm, Sint], 28), 8, 4),
            34..=38 => Self::new(kind(&NARROW, 34), 16, 2),
            41..=43 => Self::new(kind(&WIDE, 41), 32, 1),
            49..=52 => Self::new(kind(&NARROW[1..], 49), 8, 2),
            54 => Self::new(Float, 16, 1),
            56..=59 => Self::new(kind(&NARROW[1..], 56), 16, 1),
            61..=65 => Self::new(kind(&[Unorm, Uint, Snorm, Sint, Unorm], 61), 8, 1),
            87 | 88 => Self::new(Unorm, 8, 4),
            91 | 93 => Self::new(Srgb, 8, 4),
            6..=8 => refuse(
                "three-channel",
                "use the R32G32B32A32 format of the same type",
            ),
            20 | 40 | 45 | 55 => refuse("a depth format", "copy the depth to an R32_FLOAT texture"),
            1 | 5 | 9 | 15 | 19 | 21..=23 | 27 | 33 | 39 | 44 | 46..=48 | 53 | 60 | 90 | 92 => {
                refuse(
                    "typeless",
                    "create it with a typed format, such as R8G8B8A8_UNORM",
                )
            }
            _ => refuse(
                "packed, compressed or unknown",
                "use R8G8B8A8_UNORM or R16G16B16A16_FLOAT",
            ),
        }
    }

    /// Its size in bytes, which is the step of a surface's x coordinate.
    pub fn size(self) -> u32 {
        self.bits / 8 * self.channels
    }

    /// The `CUarray_format`. Normalisation belongs to the texture, not to the array.
    fn array_format(self) -> u32 {
        let width = self.bits / 16;
        match self.kind {
            ChannelKind::Uint | ChannelKind::Unorm | ChannelKind::Srgb => 0x01 + width,
            ChannelKind::Sint | ChannelKind::Snorm => 0x08 + width,
            ChannelKind::Float => 0x10 * width,
        }
    }
}

/// An image's dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shape {
    /// Width and height.
    Flat([u32; 2]),
    /// Width and height, and a number of layers.
    Layered([u32; 2], u32),
    /// Width, height and depth.
    Volume([u32; 3]),
}

/// An optimally tiled, single-sample image in imported memory. Map a linear image as a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageDesc {
    /// Its dimensions at mip level 0.
    pub shape: Shape,
    /// Its format.
    pub texel: Texel,
    /// Where it starts in the allocation, in bytes.
    pub offset: u64,
    /// How many mip levels it was created with.
    pub mip_levels: u32,
    /// Whether it was created as a colour attachment or render target.
    pub color_attachment: bool,
    /// Whether kernels may use it as a surface.
    pub surfaces: bool,
}

impl ImageDesc {
    /// An image at offset 0 with one mip level and a surface, which is not a colour attachment.
    pub fn new(shape: Shape, texel: Texel) -> Self {
        ImageDesc {
            shape,
            texel,
            offset: 0,
            mip_levels: 1,
            color_attachment: false,
            surfaces: true,
        }
    }

    pub(crate) fn to_abi(self, memory_size: u64) -> Result<abi::ArrayMapping> {
        const LAYERED: u32 = 0x01;
        const SURFACE_LDST: u32 = 0x02;
        const COLOR_ATTACHMENT: u32 = 0x20;
        let ImageDesc {
            shape,
            offset,
            mip_levels,
            ..
        } = self;
        // A flat image has depth 0: with 1 it would be a volume, which is tiled differently.
        let ([width, height], slices, depth, longest, layered) = match shape {
            Shape::Flat([w, h]) => ([w, h], 1, 0, w.max(h), 0),
            Shape::Layered([w, h], layers) => ([w, h], layers, layers, w.max(h), LAYERED),
            Shape::Volume([w, h, d]) => ([w, h], d, d, w.max(h).max(d), 0),
        };
        let bytes: u128 = [width, height, slices, self.texel.size()]
            .map(u128::from)
            .iter()
            .product();
        ensure!(bytes > 0, "an image cannot be empty, as {shape:?} is");
        let most = longest.ilog2() + 1;
        ensure!(
            (1..=most).contains(&mip_levels),
            "an image of {shape:?} has 1 to {most} mip levels, not {mip_levels}"
        );
        ensure!(
            u128::from(offset) + bytes <= u128::from(memory_size),
            "an image of {bytes} bytes at offset {offset} does not fit in {memory_size} bytes\n\
             help: import the whole allocation, at the size that its API reports"
        );
        let flag = |on: bool, flag: u32| if on { flag } else { 0 };
        let array = abi::Array {
            width: width.into(),
            height: height.into(),
            depth: depth.into(),
            format: self.texel.array_format(),
            channels: self.texel.channels,
            flags: layered
                | flag(self.surfaces, SURFACE_LDST)
                | flag(self.color_attachment, COLOR_ATTACHMENT),
            pad: 0,
        };
        Ok(abi::ArrayMapping {
            offset,
            array,
            levels: mip_levels,
            ..Default::default()
        })
    }
}

/// How a texture blends neighbouring texels and mip levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest one.
    #[default]
    Nearest = 0,
    /// A weighted mean. Not for integer formats.
    Linear = 1,
}

/// What a texture reads outside the image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AddressMode {
    /// The image again.
    Repeat = 0,
    /// The nearest edge.
    #[default]
    Clamp = 1,
    /// The image again, mirrored.
    Mirror = 2,
    /// Zero.
    Border = 3,
}

/// How a texture reads its image. The default takes the nearest texel at coordinates from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sampler {
    /// How texels and mip levels are blended.
    pub filter: Filter,
    /// What lies outside the image.
    pub address: AddressMode,
    /// Whether coordinates count texels. Such a texture reads mip level 0 only, and cannot repeat.
    pub texel_coordinates: bool,
}

impl Sampler {
    /// A sampler with coordinates from 0 to 1.
    pub fn new(filter: Filter, address: AddressMode) -> Self {
        Sampler {
            filter,
            address,
            texel_coordinates: false,
        }
    }

    pub(crate) fn to_abi(self, texel: Texel, mip_levels: u32) -> Result<abi::Texture> {
        const READ_AS_INTEGER: u32 = 0x01;
        const NORMALIZED_COORDINATES: u32 = 0x02;
        const SRGB: u32 = 0x10;
        let read = match texel.kind {
            ChannelKind::Uint | ChannelKind::Sint => READ_AS_INTEGER,
            ChannelKind::Srgb => SRGB,
            _ => 0,
        };
        ensure!(
            read != READ_AS_INTEGER || self.filter == Filter::Nearest,
            "an integer image cannot be filtered\nhelp: use the nearest texel, or a unorm format"
        );
        ensure!(
            !self.texel_coordinates
                || matches!(self.address, AddressMode::Clamp | AddressMode::Border),
            "a texture with texel coordinates cannot repeat\nhelp: use coordinates from 0 to 1"
        );
        Ok(abi::Texture {
            address: [self.address as u32; 3],
            filter: self.filter as u32,
            flags: read
                | if self.texel_coordinates {
                    0
                } else {
                    NORMALIZED_COORDINATES
                },
            anisotropy: 1,
            mip_filter: self.filter as u32,
            max_mip: (mip_levels - 1) as f32,
            ..Default::default()
        })
    }
}
