//! The number types that weights and activations come in.

use std::fmt;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// A floating-point type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// IEEE half precision.
    F16,
    /// bfloat16.
    BF16,
    /// IEEE single precision.
    F32,
}

impl DType {
    /// Bytes an element.
    pub const fn size(self) -> usize {
        match self {
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
        }
    }

    /// The type's name in CUDA C.
    pub(crate) const fn cuda_name(self) -> &'static str {
        match self {
            Self::F16 => "__half",
            Self::BF16 => "__nv_bfloat16",
            Self::F32 => "float",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
        })
    }
}

mod sealed {
    pub trait Sealed {}
}

/// `f16`, `bf16` or `f32`. Layers store these and compute in `f32`.
pub trait Float: crosswire::Element + fmt::Debug + PartialEq + sealed::Sealed {
    /// This type, as a value.
    const DTYPE: DType;

    /// Rounds to the nearest value.
    fn from_f32(value: f32) -> Self;

    /// Widens exactly.
    fn to_f32(self) -> f32;

    /// Rounds a slice. Panics if the lengths differ.
    fn narrow(src: &[f32], dst: &mut [Self]);

    /// Widens a slice. Panics if the lengths differ.
    fn widen(src: &[Self], dst: &mut [f32]);

    /// Rounds a slice into a new vector.
    fn narrowed(src: &[f32]) -> Vec<Self> {
        let mut dst = bytemuck::zeroed_vec(src.len());
        Self::narrow(src, &mut dst);
        dst
    }

    /// Widens a slice into a new vector.
    fn widened(src: &[Self]) -> Vec<f32> {
        let mut dst = vec![0.0; src.len()];
        Self::widen(src, &mut dst);
        dst
    }
}

macro_rules! half_float {
    ($type:ty, $dtype:ident) => {
        impl sealed::Sealed for $type {}

        impl Float for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_f32(value: f32) -> Self {
                <$type>::from_f32(value)
            }

            #[inline]
            fn to_f32(self) -> f32 {
                <$type>::to_f32(self)
            }

            fn narrow(src: &[f32], dst: &mut [Self]) {
                dst.convert_from_f32_slice(src);
            }

            fn widen(src: &[Self], dst: &mut [f32]) {
                src.convert_to_f32_slice(dst);
            }
        }
    };
}

half_float!(f16, F16);
half_float!(bf16, BF16);

impl sealed::Sealed for f32 {}

impl Float for f32 {
    const DTYPE: DType = DType::F32;

    #[inline]
    fn from_f32(value: f32) -> Self {
        value
    }

    #[inline]
    fn to_f32(self) -> f32 {
        self
    }

    fn narrow(src: &[f32], dst: &mut [Self]) {
        dst.copy_from_slice(src);
    }

    fn widen(src: &[Self], dst: &mut [f32]) {
        dst.copy_from_slice(src);
    }
}
