//! Recording and submitting command buffers, and waiting for them.

use std::ffi::c_void;
use std::time::Duration;

use ash::prelude::VkResult;
use ash::vk::{self, Handle};

use crate::queues::block;
use crate::records::{Side, Work};
use crate::state::{State, fake_drivers_state, lock};

/// The items of a list that a call was given.
fn list<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: Vulkan asks that a list which is not empty is valid throughout the call.
    unsafe { std::slice::from_raw_parts(first, count as usize) }
}

/// What CUDA writes may be fetched as vertices or indirect arguments, before any shader runs.
const EVERY_STAGE: vk::PipelineStageFlags2 = vk::PipelineStageFlags2::ALL_COMMANDS;

impl State {
    fn reset(&mut self, commands: u64) -> VkResult<()> {
        self.check_unused(commands);
        let object = self.object(commands);
        object.work = vec![Work::Use(commands), Work::Use(object.parent)];
        Ok(())
    }

    /// Notes that a command buffer uses an object, and the memory that it is bound to.
    fn refer(&mut self, commands: u64, object: u64) {
        let used = [object, self.object(object).memory];
        let used = used.into_iter().filter(|&handle| handle != 0);
        self.object(commands).work.extend(used.map(Work::Use));
    }

    fn address(&mut self, buffer: u64, offset: u64, bytes: u64) -> usize {
        let memory = self.object(buffer).memory;
        let within = offset as usize..(offset + bytes) as usize;
        self.object(memory).bytes[within].as_mut_ptr() as usize
    }

    /// Real drivers may forgive these faults, so a test of the data would not show them.
    fn check_acquires(&mut self, info: &vk::DependencyInfo<'_>) {
        for buffer in list(
            info.p_buffer_memory_barriers,
            info.buffer_memory_barrier_count,
        ) {
            let from_cuda = buffer.src_queue_family_index == vk::QUEUE_FAMILY_EXTERNAL;
            if from_cuda && !buffer.dst_stage_mask.contains(EVERY_STAGE) {
                self.complain("some stages may use the buffer before it is acquired");
            }
        }
        for image in list(
            info.p_image_memory_barriers,
            info.image_memory_barrier_count,
        ) {
            let from_cuda = image.src_queue_family_index == vk::QUEUE_FAMILY_EXTERNAL;
            if from_cuda && image.old_layout == vk::ImageLayout::UNDEFINED {
                self.complain("the acquire discards what CUDA wrote");
            }
        }
    }

    fn submit(&mut self, queue: u64, info: &vk::SubmitInfo2<'_>) {
        let mut all = Vec::new();
        for wait in list(info.p_wait_semaphore_infos, info.wait_semaphore_info_count) {
            if !wait.stage_mask.contains(EVERY_STAGE) {
                self.complain("the wait lets some stages start early");
            }
            all.push(Work::Wait(wait.semaphore.as_raw(), wait.value));
        }
        for commands in list(info.p_command_buffer_infos, info.command_buffer_info_count) {
            self.check_unused(commands.command_buffer.as_raw());
            all.extend(self.object(commands.command_buffer.as_raw()).work.clone());
        }
        for signal in list(
            info.p_signal_semaphore_infos,
            info.signal_semaphore_info_count,
        ) {
            all.push(Work::Signal(signal.semaphore.as_raw(), signal.value));
        }
        let is_freed = |work: &Work| matches!(work, Work::Use(used) if !self.vulkan.objects.contains_key(used));
        if all.iter().any(is_freed) {
            return self.complain("the commands use an object that is not alive");
        }
        all.into_iter()
            .for_each(|work| self.enqueue(Side::Vulkan, queue, work));
    }
}

functions! { state:
    fallible {
        vkAllocateCommandBuffers(_device: u64, info: &vk::CommandBufferAllocateInfo<'_>, out: &mut u64) {
            state.make(out, "CommandBuffer", info.command_pool.as_raw());
            Ok(())
        }
        vkBeginCommandBuffer(commands: u64) { state.reset(commands) }
        vkResetCommandBuffer(commands: u64) { state.reset(commands) }
        vkResetCommandPool(_device: u64, pool: u64) {
            state.check_unused(pool);
            Ok(())
        }
        vkEndCommandBuffer() { Ok(()) }
        vkQueueSubmit2(queue: u64, _one: u32, info: &vk::SubmitInfo2<'_>) {
            state.alive().map(|()| state.submit(queue, info))
        }
        vkGetSemaphoreCounterValue(_device: u64, line: u64, out: &mut u64) {
            state.advance();
            state.alive().map(|()| *out = state.timeline(line).reached)
        }
        vkSignalSemaphore(_device: u64, info: &vk::SemaphoreSignalInfo<'_>) {
            state.signal_from_host(info.semaphore.as_raw(), info.value);
            Ok(())
        }
    }
    infallible {
        vkCmdBindPipeline(commands: u64, _point: u32, pipeline: u64) { state.refer(commands, pipeline) }
        vkCmdPipelineBarrier2(_commands: u64, info: &vk::DependencyInfo<'_>) { state.check_acquires(info) }
        vkCmdFillBuffer(commands: u64, buffer: u64) { state.refer(commands, buffer) }
        vkCmdClearColorImage(commands: u64, image: u64) { state.refer(commands, image) }
        vkCmdCopyBuffer(commands: u64, from: u64, to: u64, _one: u32, region: &vk::BufferCopy) {
            let source = state.address(from, region.src_offset, region.size);
            let target = state.address(to, region.dst_offset, region.size);
            state.object(commands).work.push(Work::Copy(source, target, region.size as usize));
            state.refer(commands, from);
            state.refer(commands, to);
        }
    }
}

/// The calls that block, and so cannot hold the lock.
pub(super) fn find_wait(name: &str) -> Option<*const c_void> {
    match name {
        "vkWaitSemaphores" => Some(vkWaitSemaphores as _),
        "vkQueueWaitIdle" => Some(vkQueueWaitIdle as _),
        _ => None,
    }
}

fn wait(timeout: Duration, done: impl Fn(&State) -> bool) -> vk::Result {
    let ended =
        |state: &State| (state.alive().err()).or(done(state).then_some(vk::Result::SUCCESS));
    block(timeout, ended).unwrap_or(vk::Result::TIMEOUT)
}

extern "system" fn vkWaitSemaphores(
    _device: u64,
    info: &vk::SemaphoreWaitInfo<'_>,
    nanoseconds: u64,
) -> vk::Result {
    if lock(fake_drivers_state()).begin_vulkan("vkWaitSemaphores") {
        return vk::Result::ERROR_OUT_OF_HOST_MEMORY;
    }
    let (line, value) = (
        list(info.p_semaphores, 1)[0].as_raw(),
        list(info.p_values, 1)[0],
    );
    wait(Duration::from_nanos(nanoseconds), |state| {
        state.queues.timelines[&line].reached >= value
    })
}

extern "system" fn vkQueueWaitIdle(queue: u64) -> vk::Result {
    wait(Duration::MAX, |state| !state.has_work(Side::Vulkan, queue))
}
