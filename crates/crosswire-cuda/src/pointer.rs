//! Checks an address that another library allocated.

use crate::abi::Handle;
use crate::error::ensure;
use crate::{Context, Result, driver};

impl Context {
    /// Checks that kernels in this context can address `bytes` bytes at `pointer`.
    pub fn check_pointer(&self, pointer: u64, bytes: u64) -> Result<()> {
        // CU_POINTER_ATTRIBUTE_{CONTEXT, MEMORY_TYPE, DEVICE_ORDINAL, RANGE_START_ADDR, RANGE_SIZE}
        const WHICH: [u32; 5] = [1, 2, 9, 11, 12];
        const DEVICE_MEMORY: u64 = 2;
        let _current = self.enter()?;
        let mut values = [0u64; WHICH.len()];
        let outputs = values
            .each_mut()
            .map(|value| std::ptr::from_mut(value).cast());
        // SAFETY: there is an output for each attribute, and none is wider than eight bytes.
        unsafe {
            driver::cuPointerGetAttributes(
                WHICH.len() as u32,
                WHICH.as_ptr(),
                outputs.as_ptr(),
                pointer,
            )?;
        }
        let [owner, kind, ordinal, start, size] = values;
        ensure!(
            kind != 0,
            "{pointer:#x} is not an address in CUDA memory\n\
             help: pass a device pointer whose allocation is still alive"
        );
        // Pinned host memory serves every device and context.
        if kind == DEVICE_MEMORY {
            let (device, context) = (self.device().ordinal, self.raw() as Handle);
            ensure!(
                ordinal as usize == device,
                "{pointer:#x} is on CUDA device {ordinal}, not on device {device}\n\
                 help: copy the data across"
            );
            // Memory from a pool or from `cuMemMap` may belong to no context.
            ensure!(
                owner == 0 || owner == context,
                "the CUDA contexts differ: {pointer:#x} belongs to {owner:#x}, not to {context:#x}\n\
                 help: use the context that allocated it, or allocate in the primary context"
            );
        }
        let room = start.saturating_add(size).saturating_sub(pointer);
        ensure!(
            bytes <= room,
            "the allocation ends {room} bytes after {pointer:#x}, not {bytes}"
        );
        Ok(())
    }
}
