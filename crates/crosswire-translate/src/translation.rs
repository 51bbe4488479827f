//! A translated shader, and how to launch it.

use crate::request::{Binding, Sampler};

/// The largest grid that CUDA launches. A dispatch of more workgroups must stay in Vulkan.
pub const MOST_WORKGROUPS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

/// What a translation's vector loads ask of a buffer's address.
pub const BUFFER_ALIGNMENT: u64 = 16;

/// A CUDA kernel that does what a shader does.
///
/// Launch it with one block of exactly `block` threads for each workgroup, no dynamic shared
/// memory, and arguments as `parameters` describes them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Translation {
    /// CUDA C++17 for `sm_75` and later, which needs no header and no option. Sources whose kernels
    /// have different names can be joined and compiled as one.
    pub source: String,
    /// The name of the `extern "C"` kernel: `wgsl_` and the entry point's name.
    pub kernel: String,
    /// The threads in a block.
    pub block: [u32; 3],
    /// The kernel's parameters, in order. Only what the code needs is among them.
    pub parameters: Vec<Parameter>,
}

/// What a kernel's parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    /// A pointer to the start of a bound range, which is a multiple of [`BUFFER_ALIGNMENT`].
    Address {
        /// The buffer's binding.
        buffer: Binding,
        /// The kernel takes for granted that the range has this many bytes.
        least_bytes: u32,
        /// Whether the kernel writes through it.
        written: bool,
    },
    /// A `u32`: the bytes in a buffer's bound range.
    Bytes(Binding),
    /// The `cudaSurfaceObject_t` of a storage image's bound mip level.
    Surface(Binding),
    /// A `cudaTextureObject_t` of the whole image, with all its mip levels, whichever are bound. It
    /// takes coordinates from 0 to 1, decodes sRGB, and reads integer formats as integers.
    Texture {
        /// The image's binding.
        image: Binding,
        /// One of the bound samplers, or one that the translator chose to fetch texels with.
        sampler: Sampler,
    },
    /// A `u32`: one dimension of an image's first bound mip level.
    Size {
        /// The image's binding.
        image: Binding,
        /// 0 for the width, 1 for the height, and 2 for the layers or the depth.
        axis: usize,
    },
    /// The push constants, by value, as WGSL lays them out.
    PushConstants {
        /// Their size with trailing padding, which is a multiple of 4.
        bytes: u32,
    },
}
