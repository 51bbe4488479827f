//! Recording barriers, ownership transfers, copies and labels.

use std::ffi::CString;
use std::ops::Range;

use ash::vk;
use smallvec::SmallVec;
use vulkano::VulkanObject;
use vulkano::command_buffer::{CommandBuffer, RecordingCommandBuffer};

use crate::device::{Device, Queue};
use crate::error::{Result, While};
use crate::image::Image;
use crate::memory::Span;

const ALL: vk::PipelineStageFlags2 = vk::PipelineStageFlags2::ALL_COMMANDS;
const WRITES: vk::AccessFlags2 = vk::AccessFlags2::MEMORY_WRITE;
const ANY: vk::AccessFlags2 =
    vk::AccessFlags2::from_raw(WRITES.as_raw() | vk::AccessFlags2::MEMORY_READ.as_raw());

/// A command buffer that is being recorded.
///
/// Each `unsafe` method needs its arguments to belong to this device, to be in bounds, and to have
/// been created for that use.
pub struct Recorder<'a> {
    pub(crate) device: &'a Device,
    pub(crate) handle: vk::CommandBuffer,
    queue: Queue,
    inner: RecordingCommandBuffer,
}

/// A recorded command buffer, which may be submitted again once it has finished.
pub struct Commands(CommandBuffer);

impl Commands {
    /// The `VkCommandBuffer`.
    pub fn raw(&self) -> u64 {
        vk::Handle::as_raw(self.0.handle())
    }
}

/// Memory that passes between this queue and CUDA.
pub enum Handover<'a> {
    /// A range of a buffer.
    Buffer(Span),
    /// Mip levels of an image.
    Image(&'a Image, Range<u32>),
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(device: &'a Device, queue: Queue, inner: RecordingCommandBuffer) -> Self {
        Self {
            device,
            handle: inner.handle(),
            queue,
            inner,
        }
    }

    /// The command buffer as vulkano knows it.
    pub fn vulkano(&mut self) -> &mut RecordingCommandBuffer {
        &mut self.inner
    }

    /// The `VkCommandBuffer`.
    pub fn raw(&self) -> u64 {
        vk::Handle::as_raw(self.handle)
    }

    /// Ends the recording.
    pub fn finish(self) -> Result<Commands> {
        // SAFETY: every command that begins a scope here also ends it.
        let ended = unsafe { self.inner.end() };
        ended.while_("ending a command buffer").map(Commands)
    }

    pub(crate) fn depend(&mut self, info: &vk::DependencyInfo<'_>) {
        // SAFETY: the buffer is recording, outside a render pass.
        unsafe { self.device.raw.cmd_pipeline_barrier2(self.handle, info) }
    }

    /// Orders everything before on this queue ahead of everything after.
    pub fn barrier(&mut self) {
        self.depend(&vk::DependencyInfo::default().memory_barriers(&[to_queue()]));
    }

    /// Makes what was written so far visible to the host.
    pub fn barrier_to_host(&mut self) {
        self.depend(&vk::DependencyInfo::default().memory_barriers(&[to_host()]));
    }

    /// Takes memory from the external queue family, and is also a [barrier](Self::barrier).
    ///
    /// # Safety
    ///
    /// See [`Recorder`].
    pub unsafe fn acquire(&mut self, items: &[Handover<'_>]) {
        self.hand_over(items, false, Some(to_queue()));
    }

    /// Gives memory to the external queue family. With `for_host`, it is also a
    /// [barrier to the host](Self::barrier_to_host).
    ///
    /// # Safety
    ///
    /// See [`Recorder`].
    pub unsafe fn release(&mut self, items: &[Handover<'_>], for_host: bool) {
        self.hand_over(items, true, for_host.then(to_host));
    }

    /// All goes into one command, since each costs the GPU about 4 µs.
    fn hand_over(
        &mut self,
        items: &[Handover<'_>],
        release: bool,
        barrier: Option<vk::MemoryBarrier2<'_>>,
    ) {
        if items.is_empty() && barrier.is_none() {
            return;
        }
        let (ours, theirs) = (self.device.family(self.queue), vk::QUEUE_FAMILY_EXTERNAL);
        let none = vk::AccessFlags2::NONE;
        let (from, to, before, after) = match release {
            true => (ours, theirs, WRITES, none),
            false => (theirs, ours, none, ANY),
        };
        let mut buffers = SmallVec::<[_; 4]>::new();
        let mut images = SmallVec::<[_; 2]>::new();
        for item in items {
            match item {
                Handover::Buffer(span) => buffers.push(vk::BufferMemoryBarrier2 {
                    src_stage_mask: ALL,
                    src_access_mask: before,
                    dst_stage_mask: ALL,
                    dst_access_mask: after,
                    src_queue_family_index: from,
                    dst_queue_family_index: to,
                    buffer: span.handle(),
                    offset: span.offset,
                    size: span.bytes,
                    ..Default::default()
                }),
                Handover::Image(image, levels) => images.push(
                    image_barrier(image, levels.clone())
                        .src_access_mask(before)
                        .dst_access_mask(after)
                        .src_queue_family_index(from)
                        .dst_queue_family_index(to),
                ),
            }
        }
        let info = vk::DependencyInfo::default()
            .memory_barriers(barrier.as_slice())
            .buffer_memory_barriers(&buffers)
            .image_memory_barriers(&images);
        self.depend(&info);
    }

    /// Moves a whole image between two `VkImageLayout`s.
    ///
    /// # Safety
    ///
    /// See [`Recorder`]. The image is in layout `from` when the command runs.
    pub unsafe fn transition(&mut self, image: &Image, from: i32, to: i32) {
        let barriers = [image_barrier(image, 0..image.desc().levels)
            .old_layout(vk::ImageLayout::from_raw(from))
            .new_layout(vk::ImageLayout::from_raw(to))];
        self.depend(&vk::DependencyInfo::default().image_memory_barriers(&barriers));
    }

    /// Gives a new image its layout, and zeroes it.
    ///
    /// # Safety
    ///
    /// See [`Recorder`].
    pub unsafe fn initialise(&mut self, image: &Image) {
        let (raw, general) = (&self.device.raw, vk::ImageLayout::GENERAL);
        let whole = [image.range(0..image.desc().levels)];
        // SAFETY: any image may leave `UNDEFINED`, and ours are all transfer destinations.
        unsafe {
            self.transition(image, vk::ImageLayout::UNDEFINED.as_raw(), general.as_raw());
            if image.desc().format.is_depth() {
                let zero = vk::ClearDepthStencilValue::default();
                raw.cmd_clear_depth_stencil_image(
                    self.handle,
                    image.handle(),
                    general,
                    &zero,
                    &whole,
                );
            } else {
                let zero = vk::ClearColorValue::default();
                raw.cmd_clear_color_image(self.handle, image.handle(), general, &zero, &whole);
            }
        }
    }

    /// Copies between buffer ranges of equal size.
    ///
    /// # Safety
    ///
    /// See [`Recorder`]. The ranges do not overlap.
    pub unsafe fn copy(&mut self, from: Span, to: Span) {
        let region = [vk::BufferCopy {
            src_offset: from.offset,
            dst_offset: to.offset,
            size: from.bytes,
        }];
        if from.bytes > 0 {
            // SAFETY: the caller vouches for the ranges.
            unsafe {
                (self.device.raw).cmd_copy_buffer(self.handle, from.handle(), to.handle(), &region)
            }
        }
    }

    /// Fills a range with a word.
    ///
    /// # Safety
    ///
    /// See [`Recorder`]. The offset and size are multiples of 4.
    pub unsafe fn fill(&mut self, span: Span, word: u32) {
        if span.bytes > 0 {
            // SAFETY: the caller vouches for the range.
            unsafe {
                (self.device.raw).cmd_fill_buffer(
                    self.handle,
                    span.handle(),
                    span.offset,
                    span.bytes,
                    word,
                )
            }
        }
    }

    /// Copies tightly packed texels into mip levels of an image, or with `to_buffer` out of them.
    ///
    /// # Safety
    ///
    /// See [`Recorder`]. The span's offset is a multiple of the texel size.
    pub unsafe fn copy_texels(
        &mut self,
        span: Span,
        image: &Image,
        levels: Range<u32>,
        to_buffer: bool,
    ) {
        let desc = image.desc();
        let first = desc.level_offset(levels.start);
        let region = |level| vk::BufferImageCopy {
            buffer_offset: span.offset + desc.level_offset(level) - first,
            image_subresource: image.layers(level),
            image_extent: image.extent(level),
            ..Default::default()
        };
        let regions: SmallVec<[_; 2]> = levels.map(region).collect();
        let (raw, general) = (&self.device.raw, vk::ImageLayout::GENERAL);
        // SAFETY: the caller vouches for the range, and images stay in `GENERAL`.
        unsafe {
            if to_buffer {
                raw.cmd_copy_image_to_buffer(
                    self.handle,
                    image.handle(),
                    general,
                    span.handle(),
                    &regions,
                );
            } else {
                raw.cmd_copy_buffer_to_image(
                    self.handle,
                    span.handle(),
                    image.handle(),
                    general,
                    &regions,
                );
            }
        }
    }

    /// Copies mip levels of one image to as many of another, starting at `to_level`.
    ///
    /// # Safety
    ///
    /// See [`Recorder`]. The levels have equal extents and texels of one size, and do not overlap.
    pub unsafe fn copy_image(
        &mut self,
        from: &Image,
        levels: Range<u32>,
        to: &Image,
        to_level: u32,
    ) {
        let region = |(source, target)| vk::ImageCopy {
            src_subresource: from.layers(source),
            dst_subresource: to.layers(target),
            extent: from.extent(source),
            ..Default::default()
        };
        let regions: SmallVec<[_; 2]> = levels.zip(to_level..).map(region).collect();
        let general = vk::ImageLayout::GENERAL;
        // SAFETY: the caller vouches for the levels, and images stay in `GENERAL`.
        unsafe {
            (self.device.raw).cmd_copy_image(
                self.handle,
                from.handle(),
                general,
                to.handle(),
                general,
                &regions,
            )
        }
    }

    /// Fills a mip level with the one before it, scaled down.
    ///
    /// # Safety
    ///
    /// See [`Recorder`]. The device [can scale](Device::can_scale) the image, which has one sample.
    pub unsafe fn fill_level(&mut self, image: &Image, level: u32) {
        let region = [vk::ImageBlit {
            src_subresource: image.layers(level - 1),
            src_offsets: image.corners(level - 1),
            dst_subresource: image.layers(level),
            dst_offsets: image.corners(level),
        }];
        let (handle, general) = (image.handle(), vk::ImageLayout::GENERAL);
        let filter = self.device.scaling_filter(image.desc().format);
        // SAFETY: the caller vouches for the level, and images stay in `GENERAL`.
        unsafe {
            (self.device.raw).cmd_blit_image(
                self.handle,
                handle,
                general,
                handle,
                general,
                &region,
                filter,
            )
        }
    }

    /// Records commands under a name that debuggers and profilers show.
    pub fn labelled<R>(&mut self, name: &str, record: impl FnOnce(&mut Self) -> R) -> R {
        let instance = self.device.inner.instance();
        if !instance.enabled_extensions().ext_debug_utils {
            return record(self);
        }
        let fns = &self.device.inner.fns().ext_debug_utils;
        let name = CString::new(name.replace('\0', " ")).unwrap_or_default();
        let label = vk::DebugUtilsLabelEXT::default().label_name(&name);
        // SAFETY: the extension is enabled, and the buffer is recording.
        unsafe { (fns.cmd_begin_debug_utils_label_ext)(self.handle, &label) };
        let result = record(self);
        // SAFETY: this ends the label that was begun above.
        unsafe { (fns.cmd_end_debug_utils_label_ext)(self.handle) };
        result
    }
}

fn to_queue() -> vk::MemoryBarrier2<'static> {
    vk::MemoryBarrier2::default()
        .src_stage_mask(ALL)
        .src_access_mask(WRITES)
        .dst_stage_mask(ALL)
        .dst_access_mask(ANY)
}

fn to_host() -> vk::MemoryBarrier2<'static> {
    to_queue()
        .dst_stage_mask(vk::PipelineStageFlags2::HOST)
        .dst_access_mask(vk::AccessFlags2::HOST_READ)
}

fn image_barrier(image: &Image, levels: Range<u32>) -> vk::ImageMemoryBarrier2<'static> {
    barrier_for(image.handle(), image.range(levels))
}

pub(crate) fn barrier_for(
    image: vk::Image,
    subresource_range: vk::ImageSubresourceRange,
) -> vk::ImageMemoryBarrier2<'static> {
    vk::ImageMemoryBarrier2 {
        src_stage_mask: ALL,
        src_access_mask: WRITES,
        dst_stage_mask: ALL,
        dst_access_mask: ANY,
        old_layout: vk::ImageLayout::GENERAL,
        new_layout: vk::ImageLayout::GENERAL,
        src_queue_family_index: vk::QUEUE_FAMILY_IGNORED,
        dst_queue_family_index: vk::QUEUE_FAMILY_IGNORED,
        image,
        subresource_range,
        ..Default::default()
    }
}
