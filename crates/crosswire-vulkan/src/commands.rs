//! Command pools, recorded command buffers, and submission.

use std::sync::Arc;
use std::time::Duration;

use ash::vk::{self, Handle};
use parking_lot::Mutex;
use smallvec::SmallVec;
use vulkano::command_buffer::allocator::{
    AllocationHandle, CommandBufferAlloc, CommandBufferAllocator,
};
use vulkano::command_buffer::pool::{
    CommandBufferAllocateInfo, CommandPool, CommandPoolCreateFlags, CommandPoolCreateInfo,
};
use vulkano::command_buffer::{
    CommandBuffer, CommandBufferBeginInfo, CommandBufferLevel, CommandBufferUsage,
    RecordingCommandBuffer,
};
use vulkano::device::DeviceOwned;
use vulkano::{Validated, VulkanError, VulkanObject};

use crate::device::Device;
use crate::error::{Error, ErrorKind, Result, While};
use crate::record::Recorder;
use crate::timeline::Timeline;

/// A role for a queue. Roles share a queue on devices that have few.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Graphics and compute.
    Main,
    /// Copies.
    TransferA,
    /// More copies, so that one which waits does not hold up the rest.
    TransferB,
}

/// Command buffers for one queue. Dropped ones are reused, so recording again allocates nothing.
pub struct Pool {
    device: Arc<Device>,
    queue: Queue,
    allocator: Arc<Recycler>,
}

/// A recorded command buffer, which may be submitted again once it has finished.
pub struct Commands(pub(crate) CommandBuffer);

/// One submission to a queue. Semaphores are timelines, as raw handles with their values.
#[derive(Default)]
pub struct Submission {
    /// What every stage of every command waits for.
    pub waits: SmallVec<[(u64, u64); 4]>,
    /// The `VkCommandBuffer`s, in order.
    pub commands: SmallVec<[u64; 16]>,
    /// What is signalled when all have finished.
    pub signal: (u64, u64),
}

impl Commands {
    /// The `VkCommandBuffer`.
    pub fn raw(&self) -> u64 {
        self.0.handle().as_raw()
    }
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

impl Device {
    /// Hands work to a queue.
    ///
    /// # Safety
    ///
    /// The signal of every wait is already submitted, the signal's value is the highest yet, and
    /// the commands are not pending and stay alive, with all they use, until it happens.
    pub unsafe fn submit(&self, queue: Queue, submission: &Submission) -> Result<()> {
        // Waiting at every stage covers indirect arguments and vertices as well as shaders.
        let semaphore = |&(semaphore, value): &(u64, u64)| {
            vk::SemaphoreSubmitInfo::default()
                .semaphore(Handle::from_raw(semaphore))
                .value(value)
                .stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
        };
        let buffer = |&raw: &u64| {
            vk::CommandBufferSubmitInfo::default().command_buffer(Handle::from_raw(raw))
        };
        let waits: SmallVec<[_; 4]> = submission.waits.iter().map(semaphore).collect();
        let commands: SmallVec<[_; 16]> = submission.commands.iter().map(buffer).collect();
        let signals = [semaphore(&submission.signal)];
        let info = vk::SubmitInfo2::default()
            .wait_semaphore_infos(&waits)
            .command_buffer_infos(&commands)
            .signal_semaphore_infos(&signals);
        let queue = self.queue(queue);
        let result = queue.with(|_application_kept_out| {
            let _one_at_a_time = self.submitting.lock();
            // SAFETY: the queue is locked, and the caller vouches for the rest.
            unsafe {
                self.raw
                    .queue_submit2(queue.handle(), &[info], vk::Fence::null())
            }
        });
        result.while_("submitting to a queue")
    }

    /// Keeps [`Device::submit`] out while `work` runs.
    pub fn with_queues_locked<R>(&self, work: impl FnOnce() -> R) -> R {
        let _locked = self.submitting.lock();
        work()
    }

    /// Records set-up work, submits it, and waits for it until `timeout`.
    ///
    /// # Safety
    ///
    /// As for [`Device::submit`]. After an [`ErrorKind::Driver`], the commands may still run, so
    /// what they use must be leaked.
    pub unsafe fn run_now(
        self: &Arc<Self>,
        queue: Queue,
        timeout: Duration,
        record: impl FnOnce(&mut Recorder<'_>),
    ) -> Result<()> {
        let (mut pool, done) = (Pool::new(self, queue)?, Timeline::new(self)?);
        let mut recorder = pool.record()?;
        record(&mut recorder);
        let commands = recorder.finish()?;
        let mut submission = Submission::default();
        submission.commands.push(commands.raw());
        submission.signal = (done.raw(), 1);
        // SAFETY: there are no waits, and the commands are kept until they finish.
        unsafe { self.submit(queue, &submission)? };
        // A wait that finds no memory says nothing of the work, so it is worth a second try.
        let wait = || done.wait(1, timeout);
        let message = match wait().or_else(|_| wait()) {
            Ok(true) => return Ok(()),
            Ok(false) => format!("the Vulkan queue did not run set-up work within {timeout:?}"),
            Err(error) if error.kind == ErrorKind::Lost => return Err(error),
            Err(error) => error.to_string(),
        };
        std::mem::forget((commands, done));
        Err(Error::new(ErrorKind::Driver, message))
    }
}
