//! Command pools, which reuse their command buffers.

use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;
use vulkano::command_buffer::allocator::{
    AllocationHandle, CommandBufferAlloc, CommandBufferAllocator,
};
use vulkano::command_buffer::pool::{
    CommandBufferAllocateInfo, CommandPool, CommandPoolCreateFlags, CommandPoolCreateInfo,
};
use vulkano::command_buffer::{
    CommandBufferBeginInfo, CommandBufferLevel, CommandBufferUsage, RecordingCommandBuffer,
};
use vulkano::device::DeviceOwned;
use vulkano::{Validated, VulkanError, VulkanObject};

use crate::device::{Device, Queue};
use crate::error::{Result, While};
use crate::record::Recorder;

/// Command buffers for one queue. Dropped ones are reused, so recording again allocates nothing.
pub struct Pool {
    device: Arc<Device>,
    queue: Queue,
    allocator: Arc<Recycler>,
}

struct Recycler {
    device: Arc<vulkano::device::Device>,
    pool: Arc<CommandPool>,
    free: Mutex<Vec<CommandBufferAlloc>>,
}

// SAFETY: the pool is used only through `Pool::record`, whose `&mut self` excludes other threads.
// Returning a buffer touches the free list alone.
unsafe impl Send for Recycler {}
// SAFETY: as for `Send`.
unsafe impl Sync for Recycler {}

// SAFETY: the pool was created on `self.device`.
unsafe impl DeviceOwned for Recycler {
    fn device(&self) -> &Arc<vulkano::device::Device> {
        &self.device
    }
}

// SAFETY: a buffer is handed out again only after it came back.
unsafe impl CommandBufferAllocator for Recycler {
    fn allocate(
        &self,
        _family: u32,
        level: CommandBufferLevel,
    ) -> std::result::Result<CommandBufferAlloc, Validated<VulkanError>> {
        if let Some(free) = self.free.lock().pop() {
            // A recording that failed was never ended, and beginning does not reset that state.
            let reset = self.device.fns().v1_0.reset_command_buffer;
            // SAFETY: the buffer came back, so it is not pending.
            let result =
                unsafe { reset(free.inner.handle(), vk::CommandBufferResetFlags::empty()) };
            result.result().map_err(VulkanError::from)?;
            return Ok(free);
        }
        let info = CommandBufferAllocateInfo {
            level,
            command_buffer_count: 1,
            ..Default::default()
        };
        let mut new = self.pool.allocate_command_buffers(info)?;
        Ok(CommandBufferAlloc {
            inner: new.next().ok_or(VulkanError::OutOfHostMemory)?,
            pool: self.pool.clone(),
            handle: AllocationHandle::null(),
        })
    }

    unsafe fn deallocate(&self, allocation: CommandBufferAlloc) {
        self.free.lock().push(allocation);
    }
}

impl Pool {
    /// Creates an empty pool.
    pub fn new(device: &Arc<Device>, queue: Queue) -> Result<Self> {
        let info = CommandPoolCreateInfo {
            flags: CommandPoolCreateFlags::RESET_COMMAND_BUFFER,
            queue_family_index: device.family(queue),
            ..Default::default()
        };
        let pool =
            CommandPool::new(device.inner.clone(), info).while_("creating a command pool")?;
        #[expect(clippy::arc_with_non_send_sync, reason = "vulkano asks for an Arc")]
        let allocator = Arc::new(Recycler {
            device: device.inner.clone(),
            pool: Arc::new(pool),
            free: Mutex::default(),
        });
        Ok(Self {
            device: device.clone(),
            queue,
            allocator,
        })
    }

    /// Begins a command buffer.
    pub fn record(&mut self) -> Result<Recorder<'_>> {
        let info = CommandBufferBeginInfo {
            usage: CommandBufferUsage::MultipleSubmit,
            ..Default::default()
        };
        let family = self.device.family(self.queue);
        let level = CommandBufferLevel::Primary;
        let inner = RecordingCommandBuffer::new(self.allocator.clone(), family, level, info)
            .while_("beginning a command buffer")?;
        Ok(Recorder::new(&self.device, self.queue, inner))
    }
}
