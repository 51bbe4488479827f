//! Command pools, which reuse their command buffers and are themselves reused.

use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;
use vulkano::command_buffer::allocator::{
    AllocationHandle, CommandBufferAlloc, CommandBufferAllocator,
};
use vulkano::command_buffer::pool::{
    CommandBufferAllocateInfo, CommandPool, CommandPoolCreateFlags, CommandPoolCreateInfo,
    CommandPoolResetFlags,
};
use vulkano::command_buffer::{
    CommandBufferBeginInfo, CommandBufferLevel, CommandBufferUsage, RecordingCommandBuffer,
};
use vulkano::device::DeviceOwned;
use vulkano::{Validated, VulkanError, VulkanObject};

use crate::device::{Device, Queue};
use crate::error::{Result, While};
use crate::record::Recorder;

/// The pools of one queue that are not in use.
///
/// NVIDIA's driver keeps 4 KiB for good of each command buffer that has held an inlined kernel, however
/// the buffer is reset or freed. Recording it again costs no more, so buffers outlive their users.
pub struct Pools {
    device: Arc<Device>,
    queue: Queue,
    spare: Mutex<Vec<Arc<Recycler>>>,
}

/// Command buffers for one queue. Dropped ones are reused, so recording again allocates nothing.
pub struct Pool {
    home: Arc<Pools>,
    allocator: Arc<Recycler>,
}

struct Recycler {
    device: Arc<vulkano::device::Device>,
    pool: Arc<CommandPool>,
    free: Mutex<Vec<CommandBufferAlloc>>,
}

// SAFETY: the pool is used only through the `&mut` of its one `Pool`, which excludes other threads.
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

impl Recycler {
    fn new(device: &Device, queue: Queue) -> Result<Self> {
        let info = CommandPoolCreateInfo {
            flags: CommandPoolCreateFlags::RESET_COMMAND_BUFFER,
            queue_family_index: device.family(queue),
            ..Default::default()
        };
        let pool =
            CommandPool::new(device.inner.clone(), info).while_("creating a command pool")?;
        #[expect(clippy::arc_with_non_send_sync, reason = "vulkano asks for an Arc")]
        Ok(Self {
            device: device.inner.clone(),
            pool: Arc::new(pool),
            free: Mutex::default(),
        })
    }
}

impl Pools {
    /// Starts with none.
    pub fn new(device: &Arc<Device>, queue: Queue) -> Arc<Self> {
        Arc::new(Self {
            device: device.clone(),
            queue,
            spare: Mutex::default(),
        })
    }

    /// Gives a pool, which comes back when it is dropped.
    pub fn take(self: &Arc<Self>) -> Result<Pool> {
        let spare = self.spare.lock().pop();
        let new = || Recycler::new(&self.device, self.queue).map(Arc::new);
        Ok(Pool {
            home: self.clone(),
            allocator: spare.map_or_else(new, Ok)?,
        })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // Commands that outlive their pool may still be pending, and then it goes with the last.
        let Some(recycler) = Arc::get_mut(&mut self.allocator) else {
            return;
        };
        // SAFETY: every buffer has come back, so none is pending.
        let emptied = unsafe {
            recycler
                .pool
                .reset(CommandPoolResetFlags::RELEASE_RESOURCES)
        };
        if emptied.is_ok() {
            self.home.spare.lock().push(self.allocator.clone());
        }
    }
}

impl Pool {
    /// Begins a command buffer.
    pub fn record(&mut self) -> Result<Recorder<'_>> {
        let info = CommandBufferBeginInfo {
            usage: CommandBufferUsage::MultipleSubmit,
            ..Default::default()
        };
        let Pools { device, queue, .. } = &*self.home;
        let family = device.family(*queue);
        let level = CommandBufferLevel::Primary;
        let inner = RecordingCommandBuffer::new(self.allocator.clone(), family, level, info)
            .while_("beginning a command buffer")?;
        Ok(Recorder::new(device, *queue, inner))
    }
}
