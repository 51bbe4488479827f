//! The types that buffers hold and that steps take by value.

use std::any::TypeId;
use std::fmt;

use half::{bf16, f16};

/// Plain data: a number, an array of them, or a struct that derives [`bytemuck::Pod`].
///
/// Numbers are checked against kernels and shaders by type, and anything else by size.
pub trait Element: bytemuck::Pod + Send + Sync {}

impl<T: bytemuck::Pod + Send + Sync> Element for T {}

/// What is known of an element type at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementType {
    Uint(u32),
    Sint(u32),
    Float(u32),
    Bf16,
    Bool,
    Opaque(u32),
}

impl ElementType {
    pub(crate) const BYTE: Self = Self::Uint(1);

    pub(crate) fn of<T: Element>() -> Self {
        let bytes = size_of::<T>() as u32;
        let is = |types: &[TypeId]| types.contains(&TypeId::of::<T>());
        macro_rules! ids {
            ($($number:ty),*) => { &[$(TypeId::of::<$number>()),*] };
        }
        if is(ids![u8, u16, u32, u64, usize]) {
            Self::Uint(bytes)
        } else if is(ids![i8, i16, i32, i64, isize]) {
            Self::Sint(bytes)
        } else if is(ids![f16, f32, f64]) {
            Self::Float(bytes)
        } else if is(ids![bf16]) {
            Self::Bf16
        } else {
            Self::Opaque(bytes)
        }
    }

    pub(crate) fn bytes(self) -> u32 {
        match self {
            Self::Uint(n) | Self::Sint(n) | Self::Float(n) | Self::Opaque(n) => n,
            Self::Bf16 => 2,
            Self::Bool => 1,
        }
    }

    pub(crate) fn for_cuda(self) -> crosswire_cuda::Element {
        use crosswire_cuda::ScalarType::*;
        let by_size = |types: [_; 4]| types[self.bytes().ilog2() as usize];
        crosswire_cuda::Element::Scalar(match self {
            Self::Uint(_) => by_size([U8, U16, U32, U64]),
            Self::Sint(_) => by_size([I8, I16, I32, I64]),
            Self::Float(_) => by_size([F16, F16, F32, F64]),
            Self::Bf16 => Bf16,
            Self::Bool => Bool,
            Self::Opaque(size) => {
                return crosswire_cuda::Element::Opaque {
                    size: size as usize,
                };
            }
        })
    }

    pub(crate) fn is_opaque(self) -> bool {
        matches!(self, Self::Opaque(_))
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Uint(bytes) => write!(f, "u{}", bytes * 8),
            Self::Sint(bytes) => write!(f, "i{}", bytes * 8),
            Self::Float(bytes) => write!(f, "f{}", bytes * 8),
            Self::Bf16 => f.write_str("bf16"),
            Self::Bool => f.write_str("bool"),
            Self::Opaque(bytes) => write!(f, "{bytes}-byte data"),
        }
    }
}

/// Refuses, when called in a `const` block, a type that no buffer could hold.
pub(crate) const fn assert_layout<T>() {
    assert!(
        size_of::<T>() > 0 && align_of::<T>() <= 64,
        "elements have a size, and align to 64 bytes at most"
    );
}

/// The bytes in `len` elements, or `u64::MAX`, which every limit refuses.
pub(crate) fn bytes_of<T>(len: usize) -> u64 {
    (len as u64).saturating_mul(size_of::<T>() as u64)
}
