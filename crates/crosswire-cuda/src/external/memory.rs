//! Imported memory, and its mapping as a buffer.

use std::sync::Arc;

use parking_lot::Mutex;

use super::handle::Import;
use crate::abi::{self, Handle};
use crate::error::ensure;
use crate::owned::Owned;
use crate::{Context, MemoryHandle, Result, driver};

/// Another API's allocation, visible to CUDA. Clones share it.
///
/// Once both APIs are idle, drop it and its images, and then the exporter's objects.
#[derive(Clone, Debug)]
pub struct ExternalMemory(Arc<Inner>);

/// The fields are in the order of their teardown.
#[derive(Debug)]
struct Inner {
    buffer: Mutex<Option<Owned>>,
    import: Import,
    size: u64,
}

impl ExternalMemory {
    /// Imports an allocation. `dedicated` says whether Vulkan made it for one buffer or image; a
    /// Direct3D handle's type decides that instead.
    ///
    /// # Safety
    /// `handle` is of its variant's type and from the context's GPU. `size` is that of the whole
    /// allocation, not of a buffer in it, and `dedicated` is true to it.
    pub unsafe fn import(
        context: &Context,
        handle: MemoryHandle,
        size: u64,
        dedicated: bool,
    ) -> Result<Self> {
        use MemoryHandle::*;
        ensure!(
            size > 0,
            "imported memory cannot be empty\nhelp: give the allocation's size"
        );
        let flags = u32::from(match handle {
            D3d12Resource(_) | D3d11Resource(_) | D3d11ResourceKmt(_) => true,
            D3d12Heap(_) => false,
            _ => dedicated,
        });
        // SAFETY: the caller vouches for the descriptor; the destructor is the one for memory.
        let import = unsafe {
            Import::new(
                context,
                handle.into(),
                driver::cuDestroyExternalMemory,
                |out, os| {
                    let desc = abi::MemoryImport {
                        os,
                        size,
                        flags,
                        ..Default::default()
                    };
                    driver::cuImportExternalMemory(out, &desc)
                },
            )?
        };
        Ok(ExternalMemory(Arc::new(Inner {
            buffer: Mutex::new(None),
            import,
            size,
        })))
    }

    /// The context that it was imported into.
    pub fn context(&self) -> &Context {
        &self.0.import.object.context
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// The device address of its first byte, valid while it lives. The whole allocation is mapped
    /// on the first call; add offsets to reach the buffers in it.
    pub fn map_buffer(&self) -> Result<u64> {
        let mut buffer = self.0.buffer.lock();
        if let Some(mapping) = &*buffer {
            return Ok(mapping.handle);
        }
        let desc = abi::BufferMapping {
            size: self.size(),
            ..Default::default()
        };
        // SAFETY: the range is the import's own, and a mapping is freed with `cuMemFree`.
        let mapping = unsafe {
            Owned::new(self.context(), driver::cuMemFree_v2, |out| {
                driver::cuExternalMemoryGetMappedBuffer(out, self.handle(), &desc)
            })?
        };
        Ok(buffer.insert(mapping).handle)
    }

    pub(crate) fn handle(&self) -> Handle {
        self.0.import.object.handle
    }
}
