//! GPU memory that only CUDA sees.

use crate::error::ensure;
use crate::owned::Owned;
use crate::{Context, Result, driver};

/// An allocation from `cuMemAlloc`. Dropping it may block until the GPU is idle.
#[derive(Debug)]
pub struct DeviceMemory {
    allocation: Owned,
    size: usize,
}

impl DeviceMemory {
    /// Allocates `size` bytes with undefined contents.
    pub fn new(context: &Context, size: usize) -> Result<Self> {
        ensure!(size > 0, "a CUDA allocation cannot be empty");
        // SAFETY: `cuMemFree` frees what `cuMemAlloc` returns.
        let allocation = unsafe {
            Owned::new(context, driver::cuMemFree_v2, |out| {
                driver::cuMemAlloc_v2(out, size)
            })?
        };
        Ok(DeviceMemory { allocation, size })
    }

    /// The device address of its first byte.
    pub fn pointer(&self) -> u64 {
        self.allocation.handle
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}
