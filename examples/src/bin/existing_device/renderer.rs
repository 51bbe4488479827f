//! The application's side: ordinary vulkano, with two additions that are marked.

use std::sync::Arc;

use anyhow::{Context, Result};
use crosswire::vulkano;
use vulkano::buffer::{Buffer, BufferCreateInfo, BufferUsage, Subbuffer};
use vulkano::command_buffer::allocator::StandardCommandBufferAllocator;
use vulkano::command_buffer::{
    AutoCommandBufferBuilder, CommandBufferUsage, CopyBufferInfo, PrimaryCommandBufferAbstract,
};
use vulkano::device::{Device, DeviceCreateInfo, Queue, QueueCreateInfo, QueueFlags};
use vulkano::instance::{Instance, InstanceCreateInfo};
use vulkano::memory::ExternalMemoryHandleTypes;
use vulkano::memory::allocator::{
    AllocationCreateInfo, GenericMemoryAllocatorCreateInfo, MemoryTypeFilter,
    StandardMemoryAllocator,
};
use vulkano::sync::GpuFuture;

const NVIDIA: u32 = 0x10de;

pub struct Renderer {
    pub queue: Arc<Queue>,
    pub on_nvidia: bool,
}

impl Renderer {
    pub fn new() -> Result<Self> {
        let mut info = InstanceCreateInfo::default();
        if std::env::var_os("CROSSWIRE_VALIDATE").is_some_and(|value| value == "1") {
            info.enabled_extensions.ext_debug_utils = true;
            info.enabled_layers = vec!["VK_LAYER_KHRONOS_validation".into()];
        }
        let instance = Instance::new(vulkano::VulkanLibrary::new()?, info)?;
        let physical = (instance.enumerate_physical_devices()?)
            .min_by_key(|device| device.properties().vendor_id != NVIDIA)
            .context("Vulkan lists no device")?;
        let on_nvidia = physical.properties().vendor_id == NVIDIA;
        let family = (physical.queue_family_properties().iter())
            .position(|family| family.queue_flags.contains(QueueFlags::GRAPHICS))
            .context("the device cannot draw")?;

        // The first addition: enable what Crosswire needs.
        let (enabled_extensions, enabled_features) = match on_nvidia {
            true => crosswire::vulkan::requirements().for_device(&physical),
            false => crosswire::vulkan::software_requirements().for_device(&physical),
        };
        let info = DeviceCreateInfo {
            enabled_extensions,
            enabled_features,
            queue_create_infos: vec![QueueCreateInfo {
                queue_family_index: family as u32,
                ..Default::default()
            }],
            ..Default::default()
        };
        let queue = Device::new(physical, info)?
            .1
            .next()
            .context("there is no queue")?;
        Ok(Self { queue, on_nvidia })
    }

    /// A buffer that CUDA can reach, or else one that the host can.
    pub fn buffer(&self, len: usize, for_cuda: bool) -> Result<Subbuffer<[f32]>> {
        // The second addition: the buffer and its memory are both exportable.
        let (handles, memory_type_filter) = match (for_cuda && self.on_nvidia, cfg!(windows)) {
            (true, true) => (
                ExternalMemoryHandleTypes::OPAQUE_WIN32,
                MemoryTypeFilter::PREFER_DEVICE,
            ),
            (true, false) => (
                ExternalMemoryHandleTypes::OPAQUE_FD,
                MemoryTypeFilter::PREFER_DEVICE,
            ),
            _ => (
                ExternalMemoryHandleTypes::empty(),
                MemoryTypeFilter::HOST_RANDOM_ACCESS,
            ),
        };
        let device = self.queue.device();
        let types = device
            .physical_device()
            .memory_properties()
            .memory_types
            .len();
        let pools = GenericMemoryAllocatorCreateInfo {
            block_sizes: &vec![16 << 20; types],
            export_handle_types: &vec![handles; types],
            ..Default::default()
        };
        let allocator = Arc::new(StandardMemoryAllocator::new(device.clone(), pools));
        let buffer = BufferCreateInfo {
            usage: BufferUsage::TRANSFER_SRC | BufferUsage::TRANSFER_DST,
            external_memory_handle_types: handles,
            ..Default::default()
        };
        let memory = AllocationCreateInfo {
            memory_type_filter,
            ..Default::default()
        };
        Ok(Buffer::new_slice(allocator, buffer, memory, len as u64)?)
    }

    /// Stands for the application's own passes.
    pub fn copy(&self, from: &Subbuffer<[f32]>, to: &Subbuffer<[f32]>) -> Result<()> {
        let allocator =
            StandardCommandBufferAllocator::new(self.queue.device().clone(), Default::default());
        let (family, once) = (
            self.queue.queue_family_index(),
            CommandBufferUsage::OneTimeSubmit,
        );
        let mut commands = AutoCommandBufferBuilder::primary(Arc::new(allocator), family, once)?;
        commands.copy_buffer(CopyBufferInfo::buffers(from.clone(), to.clone()))?;
        let submitted = commands.build()?.execute(self.queue.clone())?;
        Ok(submitted.then_signal_fence_and_flush()?.wait(None)?)
    }
}
