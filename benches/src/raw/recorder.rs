//! The commands that the baselines record.

use anyhow::Result;
use ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use vulkano::VulkanObject;
use vulkano::pipeline::Pipeline;

use super::{Buffer, Commands, Readback, Shader, Vulkan};

/// A stage and what it does to memory.
pub(super) type Scope = (Stage, Access);

pub(super) const NOTHING: Scope = (Stage::NONE, Access::NONE);
pub(super) const SHADER: Scope = (
    Stage::COMPUTE_SHADER,
    Access::from_raw(Access::SHADER_STORAGE_READ.as_raw() | Access::SHADER_STORAGE_WRITE.as_raw()),
);
const IGNORED: [u32; 2] = [vk::QUEUE_FAMILY_IGNORED; 2];

/// A command buffer that is being recorded.
pub struct Recorder<'a> {
    pub(super) vulkan: &'a Vulkan,
    pub(super) commands: vk::CommandBuffer,
}

impl Vulkan {
    /// Records a command buffer that can be submitted again each time it has finished.
    pub fn record(&self, record: impl FnOnce(&Recorder)) -> Result<Commands> {
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.pool.handle())
            .command_buffer_count(1);
        // SAFETY: `Vulkan` is not `Sync`, so nothing else uses the pool.
        unsafe {
            let commands = self.calls().allocate_command_buffers(&info)?[0];
            self.calls()
                .begin_command_buffer(commands, &Default::default())?;
            record(&Recorder {
                vulkan: self,
                commands,
            });
            self.calls().end_command_buffer(commands)?;
            Ok(Commands(commands))
        }
    }
}

impl Recorder<'_> {
    fn barrier(&self, buffer: vk::Buffer, before: Scope, after: Scope, families: [u32; 2]) {
        let barrier = [vk::BufferMemoryBarrier2::default()
            .buffer(buffer)
            .size(vk::WHOLE_SIZE)
            .src_stage_mask(before.0)
            .src_access_mask(before.1)
            .dst_stage_mask(after.0)
            .dst_access_mask(after.1)
            .src_queue_family_index(families[0])
            .dst_queue_family_index(families[1])];
        self.depend(&vk::DependencyInfo::default().buffer_memory_barriers(&barrier));
    }

    /// Records barriers on the device's own buffers and images.
    pub(super) fn depend(&self, info: &vk::DependencyInfo) {
        let calls = self.vulkan.calls();
        // SAFETY: the command buffer is recording, and the device keeps its buffers and images.
        unsafe { calls.cmd_pipeline_barrier2(self.commands, info) }
    }

    /// Makes the next shader see what the last one wrote to `buffer`.
    pub fn between_shaders(&self, buffer: &Buffer) {
        self.barrier(buffer.0.handle(), SHADER, SHADER, IGNORED);
    }

    /// Takes `buffer` from CUDA, for a shader.
    pub fn acquire(&self, buffer: &Buffer) {
        let families = [vk::QUEUE_FAMILY_EXTERNAL, self.vulkan.family()];
        self.barrier(buffer.0.handle(), NOTHING, SHADER, families);
    }

    /// Gives `buffer` to CUDA, after a shader.
    pub fn release(&self, buffer: &Buffer) {
        let families = [self.vulkan.family(), vk::QUEUE_FAMILY_EXTERNAL];
        self.barrier(buffer.0.handle(), SHADER, NOTHING, families);
    }

    /// Makes `buffer` binding 1 of the next dispatch.
    ///
    /// # Safety
    /// That binding of `shader` is a storage buffer.
    pub unsafe fn bind_input(&self, shader: &Shader, buffer: &Buffer) {
        let whole = [vk::DescriptorBufferInfo::default()
            .buffer(buffer.0.handle())
            .range(vk::WHOLE_SIZE)];
        let write = vk::WriteDescriptorSet::default()
            .dst_binding(1)
            .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
            .buffer_info(&whole);
        // SAFETY: the caller's promise.
        unsafe { self.bind(shader, &write) }
    }

    /// Runs `groups` workgroups of `shader` on `buffer`.
    ///
    /// # Safety
    /// The shader stays within the buffer.
    pub unsafe fn dispatch(&self, shader: &Shader, buffer: &Buffer, groups: u32) {
        // SAFETY: the caller's promise.
        unsafe { self.dispatch_on_parts(shader, buffer, 1, groups) }
    }

    /// The same on each of a buffer's equal `parts`, with no barrier between them.
    ///
    /// # Safety
    /// The shader stays within a part.
    pub unsafe fn dispatch_on_parts(
        &self,
        shader: &Shader,
        buffer: &Buffer,
        parts: u64,
        groups: u32,
    ) {
        let (calls, compute) = (self.vulkan.calls(), vk::PipelineBindPoint::COMPUTE);
        let bytes = buffer.0.size() / parts;
        // SAFETY: the caller's promise, and a shader's first binding is a buffer.
        unsafe {
            calls.cmd_bind_pipeline(self.commands, compute, shader.0.handle());
            for part in 0..parts {
                let range = [vk::DescriptorBufferInfo::default()
                    .buffer(buffer.0.handle())
                    .offset(part * bytes)
                    .range(bytes)];
                let write = vk::WriteDescriptorSet::default()
                    .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                    .buffer_info(&range);
                self.bind(shader, &write);
                calls.cmd_dispatch(self.commands, groups, 1, 1);
            }
        }
    }

    /// # Safety
    /// `write` suits one of the shader's bindings.
    pub(super) unsafe fn bind(&self, shader: &Shader, write: &vk::WriteDescriptorSet) {
        let push = self
            .vulkan
            .device
            .fns()
            .khr_push_descriptor
            .cmd_push_descriptor_set_khr;
        let (compute, layout) = (vk::PipelineBindPoint::COMPUTE, shader.0.layout().handle());
        // SAFETY: the caller's promise, and the layout's one set is for pushing.
        unsafe { push(self.commands, compute, layout, 0, 1, write) }
    }

    /// Copies what a shader left in `buffer` to where the host reads it.
    pub fn read_back(&self, buffer: &Buffer, readback: &Readback) {
        let (from, to) = (buffer.0.handle(), readback.0.buffer().handle());
        let region = vk::BufferCopy::default().size(buffer.0.size().min(readback.0.size()));
        self.barrier(from, SHADER, (Stage::COPY, Access::TRANSFER_READ), IGNORED);
        // SAFETY: the region lies within both buffers, which have the transfer usages.
        unsafe {
            self.vulkan
                .calls()
                .cmd_copy_buffer(self.commands, from, to, &[region])
        };
        let host = (Stage::HOST, Access::HOST_READ);
        self.barrier(to, (Stage::COPY, Access::TRANSFER_WRITE), host, IGNORED);
    }
}
