//! Texel formats.

use vulkano::format::Format as Vulkan;

/// How the bits of a channel are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// 0 to 1.
    Unorm,
    /// -1 to 1.
    Snorm,
    /// 0 to 1, with the sRGB curve on the colour channels.
    Srgb,
    /// An unsigned integer.
    Uint,
    /// A signed integer.
    Sint,
    /// A floating-point number.
    Float,
}

macro_rules! formats {
    ($($name:ident = $vulkan:ident, $channels:literal, $bits:literal, $kind:ident;)*) => {
        /// The format of an image's texels. CUDA can share all but the depth formats; it has no
        /// three-channel ones.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $(#[doc = concat!("`VK_FORMAT_", stringify!($vulkan), "`.")] $name,)*
        }

        impl Format {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            const fn row(self) -> (Vulkan, u32, u32, Channel) {
                match self {
                    $(Self::$name => (Vulkan::$vulkan, $channels, $bits, Channel::$kind),)*
                }
            }
        }
    };
}

formats! {
    R8Unorm = R8_UNORM, 1, 8, Unorm;
    R8Snorm = R8_SNORM, 1, 8, Snorm;
    R8Uint = R8_UINT, 1, 8, Uint;
    R8Sint = R8_SINT, 1, 8, Sint;
    Rg8Unorm = R8G8_UNORM, 2, 8, Unorm;
    Rg8Snorm = R8G8_SNORM, 2, 8, Snorm;
    Rg8Uint = R8G8_UINT, 2, 8, Uint;
    Rg8Sint = R8G8_SINT, 2, 8, Sint;
    Rgba8Unorm = R8G8B8A8_UNORM, 4, 8, Unorm;
    Rgba8Snorm = R8G8B8A8_SNORM, 4, 8, Snorm;
    Rgba8Uint = R8G8B8A8_UINT, 4, 8, Uint;
    Rgba8Sint = R8G8B8A8_SINT, 4, 8, Sint;
    R16Unorm = R16_UNORM, 1, 16, Unorm;
    R16Snorm = R16_SNORM, 1, 16, Snorm;
    R16Uint = R16_UINT, 1, 16, Uint;
    R16Sint = R16_SINT, 1, 16, Sint;
    R16Float = R16_SFLOAT, 1, 16, Float;
    Rg16Unorm = R16G16_UNORM, 2, 16, Unorm;
    Rg16Snorm = R16G16_SNORM, 2, 16, Snorm;
    Rg16Uint = R16G16_UINT, 2, 16, Uint;
    Rg16Sint = R16G16_SINT, 2, 16, Sint;
    Rg16Float = R16G16_SFLOAT, 2, 16, Float;
    Rgba16Unorm = R16G16B16A16_UNORM, 4, 16, Unorm;
    Rgba16Snorm = R16G16B16A16_SNORM, 4, 16, Snorm;
    Rgba16Uint = R16G16B16A16_UINT, 4, 16, Uint;
    Rgba16Sint = R16G16B16A16_SINT, 4, 16, Sint;
    Rgba16Float = R16G16B16A16_SFLOAT, 4, 16, Float;
    R32Uint = R32_UINT, 1, 32, Uint;
    R32Sint = R32_SINT, 1, 32, Sint;
    R32Float = R32_SFLOAT, 1, 32, Float;
    Rg32Uint = R32G32_UINT, 2, 32, Uint;
    Rg32Sint = R32G32_SINT, 2, 32, Sint;
    Rg32Float = R32G32_SFLOAT, 2, 32, Float;
    Rgba32Uint = R32G32B32A32_UINT, 4, 32, Uint;
    Rgba32Sint = R32G32B32A32_SINT, 4, 32, Sint;
    Rgba32Float = R32G32B32A32_SFLOAT, 4, 32, Float;
    Rgba8Srgb = R8G8B8A8_SRGB, 4, 8, Srgb;
    Bgra8Unorm = B8G8R8A8_UNORM, 4, 8, Unorm;
    Bgra8Srgb = B8G8R8A8_SRGB, 4, 8, Srgb;
    Depth16Unorm = D16_UNORM, 1, 16, Unorm;
    Depth32Float = D32_SFLOAT, 1, 32, Float;
}

impl Format {
    /// The number of channels.
    pub const fn channels(self) -> u32 {
        self.row().1
    }

    /// The bits in each channel.
    pub const fn bits(self) -> u32 {
        self.row().2
    }

    /// The bytes in a texel.
    pub const fn bytes(self) -> u32 {
        self.channels() * self.bits() / 8
    }

    /// Whether this is a format for depth attachments.
    pub const fn is_depth(self) -> bool {
        matches!(self, Self::Depth16Unorm | Self::Depth32Float)
    }

    /// Whether shaders read it as integers, which cannot be interpolated or blended.
    #[doc(hidden)]
    pub const fn holds_integers(self) -> bool {
        matches!(Channel::of(self), Channel::Uint | Channel::Sint)
    }

    /// The format with this `VkFormat` value, if there is one.
    pub fn from_raw(raw: i32) -> Option<Self> {
        (Self::ALL.iter().copied()).find(|format| format.vulkano() as i32 == raw)
    }

    pub(crate) const fn vulkano(self) -> Vulkan {
        self.row().0
    }
}

impl Channel {
    /// How the channels of `format` are read.
    pub const fn of(format: Format) -> Self {
        format.row().3
    }
}
