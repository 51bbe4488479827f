//! One argument of a step, with its type known only at run time.

use crosswire_cuda::ArgKind;
use crosswire_scheduler::{Access, Mode, ResourceId};
use crosswire_vulkan::Sampler;

use super::buffer::Extent;
use super::image::Image;
use super::inputs::{Bytes, InputId};
use crate::element::{Element, ElementType};

/// Plain data that a step takes by value, such as a struct or an array.
#[derive(Clone, Copy, Debug)]
pub struct ByValue<T>(pub T);

/// One argument, as it was declared.
#[derive(Clone, Debug)]
pub(crate) enum Decl {
    Buffer {
        extent: Extent,
        element: ElementType,
        mode: Mode,
    },
    Image {
        image: Image,
        mode: Mode,
        sampler: Option<Sampler>,
    },
    Sampler(Sampler),
    Value(Bytes, ElementType),
    Param(InputId, ElementType),
    Null,
}

impl Decl {
    pub fn buffer<T: Element>(extent: Extent, mode: Mode) -> Self {
        let element = ElementType::of::<T>();
        Self::Buffer {
            extent,
            element,
            mode,
        }
    }

    pub fn value<T: Element>(value: &T) -> Self {
        Self::Value(
            Bytes::from_slice(bytemuck::bytes_of(value)),
            ElementType::of::<T>(),
        )
    }

    /// How the argument touches its resource, if it names one.
    pub fn mode(&self) -> Option<Mode> {
        match *self {
            Self::Buffer { mode, .. } | Self::Image { mode, .. } => Some(mode),
            _ => None,
        }
    }

    pub fn writes(&self) -> bool {
        matches!(self.mode(), Some(Mode::Write | Mode::Update))
    }

    /// What a kernel would be given, if it can take this.
    pub fn for_kernel(&self) -> Option<ArgKind> {
        let buffer = |element: ElementType, writable| ArgKind::Buffer {
            element: element.for_cuda(),
            writable,
        };
        Some(match *self {
            Self::Buffer { element, .. } => buffer(element, self.writes()),
            Self::Null => buffer(ElementType::BYTE, true),
            Self::Image { sampler: None, .. } => ArgKind::Surface,
            Self::Image { .. } => ArgKind::Texture,
            Self::Value(_, element) | Self::Param(_, element) => {
                ArgKind::Scalar(element.for_cuda())
            }
            Self::Sampler(_) => return None,
        })
    }

    /// The bytes that the argument touches, and how, if it names a resource.
    pub fn access(&self) -> Option<Access> {
        let range = match self {
            Self::Buffer { extent, .. } => {
                extent.offset..extent.offset.saturating_add(extent.bytes)
            }
            Self::Image { image, .. } => image.byte_range(),
            _ => return None,
        };
        let resource = ResourceId(self.resource()? as u32);
        Some(Access::new(resource, range, self.mode()?))
    }

    /// The index of the resource that the argument names.
    pub fn resource(&self) -> Option<usize> {
        match self {
            Self::Buffer { extent, .. } => Some(extent.resource.index as usize),
            Self::Image { image, .. } => Some(image.resource.index as usize),
            _ => None,
        }
    }
}
