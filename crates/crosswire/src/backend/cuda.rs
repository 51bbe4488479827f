//! CUDA's half of a paired GPU, and importing Vulkan's objects into it.

use std::sync::OnceLock;

use crosswire_cuda::{
    self as cuda, AddressMode, ChannelKind, Context, ExternalMemory, MappedImage, MemoryHandle,
    Stream, Texel, TimelineHandle, TimelineSemaphore,
};
use crosswire_vulkan::{
    Channel, Device, Filter, Image, OwnedHandle, Sampler, Shape, Timeline, Wrap,
};
use vulkano::image::ImageUsage;
use vulkano::memory::DeviceMemory;

use super::Line;
use crate::error::{Lift, Result};

pub(crate) struct CudaSide {
    pub stream: Stream,
    /// Relays the application's streams to the Vulkan queues.
    pub relay: Stream,
    /// Relays the lanes to the application's streams.
    pub outlet: Stream,
    semaphores: Vec<TimelineSemaphore>,
    pub context: Context,
    /// The outcome of the one trial of inlining.
    pub inlining: OnceLock<Result<()>>,
}

#[cfg(unix)]
fn memory_handle(handle: OwnedHandle) -> MemoryHandle {
    MemoryHandle::OpaqueFd(handle)
}

#[cfg(unix)]
fn timeline_handle(handle: OwnedHandle) -> TimelineHandle {
    TimelineHandle::OpaqueFd(handle)
}

#[cfg(windows)]
fn memory_handle(handle: OwnedHandle) -> MemoryHandle {
    MemoryHandle::OpaqueWin32(handle.into())
}

#[cfg(windows)]
fn timeline_handle(handle: OwnedHandle) -> TimelineHandle {
    TimelineHandle::OpaqueWin32(handle.into())
}

impl CudaSide {
    pub fn new(context: Context, timelines: &[Timeline]) -> Result<Self> {
        let import = |timeline: &Timeline| {
            let handle = timeline_handle(timeline.export().lift()?);
            // SAFETY: the handle is of a timeline on the same GPU, which outlives this import.
            unsafe { TimelineSemaphore::import(&context, handle) }.lift()
        };
        Ok(Self {
            stream: Stream::new(&context).lift()?,
            relay: Stream::new(&context).lift()?,
            outlet: Stream::new(&context).lift()?,
            semaphores: timelines.iter().map(import).collect::<Result<_>>()?,
            context,
            inlining: OnceLock::new(),
        })
    }

    pub fn signal(&self, stream: &Stream, line: Line, value: u64) -> Result<()> {
        stream
            .signal(&self.semaphores[line.index()], value)
            .lift()
            .map(drop)
    }

    /// # Safety
    ///
    /// The signal has been handed to a driver.
    pub unsafe fn wait(&self, stream: &Stream, line: Line, value: u64) -> Result<()> {
        // SAFETY: the caller vouches for the signal.
        stream
            .wait(&self.semaphores[line.index()], unsafe {
                cuda::Issued::assume(value)
            })
            .lift()
    }

    /// Imports a whole allocation, which must outlive the result.
    pub fn import(&self, device: &Device, memory: &DeviceMemory) -> Result<ExternalMemory> {
        let handle = memory_handle(device.export(memory).lift()?);
        // SAFETY: the size and the dedicated flag are the allocation's own, on the same GPU.
        unsafe {
            ExternalMemory::import(
                &self.context,
                handle,
                memory.allocation_size(),
                memory.is_dedicated(),
            )
        }
        .lift()
    }

    pub fn map_image(
        &self,
        memory: &ExternalMemory,
        offset: u64,
        image: &Image,
    ) -> Result<MappedImage> {
        let desc = image.desc();
        let size = [desc.width, desc.height];
        let shape = match desc.shape {
            Shape::Flat => cuda::Shape::Flat(size),
            Shape::Layers(layers) => cuda::Shape::Layered(size, layers),
            Shape::Volume(depth) => cuda::Shape::Volume([desc.width, desc.height, depth]),
        };
        let kind = match Channel::of(desc.format) {
            Channel::Unorm => ChannelKind::Unorm,
            Channel::Snorm => ChannelKind::Snorm,
            Channel::Srgb => ChannelKind::Srgb,
            Channel::Uint => ChannelKind::Uint,
            Channel::Sint => ChannelKind::Sint,
            Channel::Float => ChannelKind::Float,
        };
        let mut mapped = cuda::ImageDesc::new(
            shape,
            Texel::new(kind, desc.format.bits(), desc.format.channels()).lift()?,
        );
        mapped.offset = offset;
        mapped.mip_levels = desc.levels;
        mapped.color_attachment = image
            .vulkano()
            .usage()
            .intersects(ImageUsage::COLOR_ATTACHMENT);
        mapped.surfaces = true;
        memory.map_image(&mapped).lift()
    }
}

/// The `cudaTextureObject_t` that reads an image through a sampler.
pub(crate) fn texture(image: &MappedImage, sampler: Sampler) -> Result<u64> {
    let filter = if sampler.filter == Filter::Linear {
        cuda::Filter::Linear
    } else {
        cuda::Filter::Nearest
    };
    let address = match sampler.wrap {
        Wrap::Repeat => AddressMode::Repeat,
        Wrap::Mirror => AddressMode::Mirror,
        _ => AddressMode::Clamp,
    };
    image.texture(cuda::Sampler::new(filter, address)).lift()
}
