//! Where the memory of a buffer or image is, for each API, and what keeps it alive.

use std::any::Any;

use crosswire_vulkan::Span;
use vulkano::buffer::Subbuffer;

use super::SharedImage;
use crate::error::{Error, ErrorKind, Result};

/// The same bytes as each side addresses them. A side that cannot reach them has 0.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Address {
    pub span: Span,
    pub vulkan: u64,
    pub cuda: u64,
    pub host: usize,
}

impl Address {
    /// The whole elements at the host address, which must be set and aligned before this is used.
    pub fn host_slice<T>(self) -> *mut [T] {
        let start = std::ptr::with_exposed_provenance_mut(self.host);
        std::ptr::slice_from_raw_parts_mut(start, self.span.bytes as usize / size_of::<T>())
    }

    /// The pointer that CUDA, or the twins that stand in for it, would use.
    pub fn device_ptr(self) -> u64 {
        if self.cuda == 0 {
            self.host as u64
        } else {
            self.cuda
        }
    }

    pub fn slice(self, offset: u64, bytes: u64) -> Self {
        let moved = |base: u64| if base == 0 { 0 } else { base + offset };
        Self {
            span: Span {
                buffer: self.span.buffer,
                offset: self.span.offset + offset,
                bytes,
            },
            vulkan: moved(self.vulkan),
            cuda: moved(self.cuda),
            host: moved(self.host as u64) as usize,
        }
    }
}

/// The memory of one buffer or image.
///
/// Whoever drops it knows that both APIs have finished with it. Fields drop in the order that the
/// drivers require: CUDA's side first.
#[derive(Default)]
pub(crate) struct Place {
    /// A buffer's bytes; or, without CUDA, the packed copy of an image that twins use.
    pub address: Address,
    pub image: Option<SharedImage>,
    /// Why CUDA cannot use this memory, if it cannot.
    pub not_in_cuda: Option<Error>,
    pub owner: Option<Box<dyn Any + Send + Sync>>,
    /// The whole Vulkan buffer that `address` is in.
    pub buffer: Option<Subbuffer<[u8]>>,
}

impl Place {
    /// Set-up work that did not finish may still run, so its memory is never freed.
    pub(super) fn unless_pending(self, set_up: Result<()>) -> Result<Self> {
        match set_up {
            Err(error) if error.kind() == ErrorKind::Driver => {
                std::mem::forget(self);
                Err(error)
            }
            set_up => set_up.map(|()| self),
        }
    }

    pub fn shared_image(&self) -> &SharedImage {
        self.image.as_ref().expect("image handles name only images")
    }

    pub fn in_cuda(&self) -> bool {
        self.not_in_cuda.is_none()
    }

    pub fn in_vulkan(&self) -> bool {
        self.buffer.is_some() || self.image.is_some()
    }
}
