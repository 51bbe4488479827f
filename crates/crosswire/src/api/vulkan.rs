//! Describing an application's own Vulkan objects, and what its device must enable.
//!
//! Handles are the `u64` that `ash::vk::Handle::as_raw` gives, and flags and enums have Vulkan's values.

use crate::ir::ImageDesc;

/// The extensions and features that an application enables on its Vulkan 1.3 device.
#[derive(Clone, Copy, Debug)]
pub struct Requirements(crosswire_vulkan::Requirements);

/// What a device needs for [`Gpu::open`](crate::Gpu::open)'s path.
pub fn requirements() -> Requirements {
    Requirements(crosswire_vulkan::requirements(true))
}

/// What a device needs for [`Gpu::software`](crate::Gpu::software)'s path, which shares nothing.
pub fn software_requirements() -> Requirements {
    Requirements(crosswire_vulkan::requirements(false))
}

fn names(all: impl IntoIterator<Item = (&'static str, bool)>) -> Vec<&'static str> {
    all.into_iter()
        .filter_map(|(name, set)| set.then_some(name))
        .collect()
}

impl Requirements {
    /// Leaves out the optional extensions for inlined kernels: see
    /// [`GpuBuilder::without_inlining`](crate::GpuBuilder::without_inlining) for why.
    #[must_use]
    pub fn without_inlining(self) -> Self {
        Self(self.0.without_inlining())
    }

    /// The device extensions without which it is refused.
    pub fn extensions(&self) -> Vec<&'static str> {
        names(self.0.extensions)
    }

    /// The features without which it is refused, as the specification spells them.
    pub fn features(&self) -> Vec<&'static str> {
        names(self.0.features)
    }

    /// The extensions for inlined kernels, traces and shaders. Enable those that the device has.
    pub fn optional_extensions(&self) -> Vec<&'static str> {
        names(self.0.optional_extensions)
    }

    /// The features for traces, and those that widen what shaders may do.
    pub fn optional_features(&self) -> Vec<&'static str> {
        names(self.0.optional_features)
    }

    /// What to add to a `DeviceCreateInfo`: all that is required, and what `device` has of the rest.
    #[cfg(feature = "vulkano-0_35")]
    pub fn for_device(
        &self,
        device: &vulkano::device::physical::PhysicalDevice,
    ) -> (
        vulkano::device::DeviceExtensions,
        vulkano::device::DeviceFeatures,
    ) {
        self.0.for_device(device)
    }
}

/// A device and its queues, for [`GpuBuilder::raw_vulkan`](crate::GpuBuilder::raw_vulkan).
#[derive(Clone, Debug)]
#[must_use]
pub struct RawDevice(pub(crate) crosswire_vulkan::RawDevice);

impl RawDevice {
    /// A device of a Vulkan 1.3 instance, with the family and index of a graphics and compute queue.
    pub fn new(instance: u64, physical_device: u64, device: u64, main_queue: (u32, u32)) -> Self {
        let queues = vec![main_queue];
        Self(crosswire_vulkan::RawDevice {
            instance,
            physical_device,
            device,
            queues,
            ..Default::default()
        })
    }

    /// Adds a transfer-only queue by family and index. Up to two are used.
    pub fn transfer_queue(mut self, family: u32, index: u32) -> Self {
        self.0.queues.push((family, index));
        self
    }

    /// Says which extensions and features the device was created with, by name.
    ///
    /// Opening fails if the device is found to lack one. Vulkan cannot be asked whether a feature
    /// that the hardware has was enabled, so that much is taken on trust.
    pub fn enabled(
        mut self,
        extensions: impl IntoIterator<Item = impl Into<String>>,
        features: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.0
            .extensions
            .extend(extensions.into_iter().map(Into::into));
        self.0.features.extend(features.into_iter().map(Into::into));
        self
    }

    /// Says which extensions the instance was created with. Windows need those for surfaces, and
    /// labels and validation need `VK_EXT_debug_utils`.
    pub fn instance_extensions(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        (self.0.instance_extensions).extend(names.into_iter().map(Into::into));
        self
    }
}

/// The exportable allocation that a raw buffer or image is bound to, which CUDA steps need.
///
/// The object and the allocation both have the opaque fd handle type, or on Windows opaque Win32.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RawMemory(crosswire_vulkan::RawMemory);

impl RawMemory {
    /// A `VkDeviceMemory` with its allocation size and memory type, and where in it the object is bound.
    pub fn new(memory: u64, size: u64, type_index: u32, offset: u64) -> Self {
        Self(crosswire_vulkan::RawMemory {
            memory,
            size,
            type_index,
            offset,
            dedicated: false,
        })
    }

    /// Says that it was allocated with `VkMemoryDedicatedAllocateInfo`.
    pub fn dedicated(mut self) -> Self {
        self.0.dedicated = true;
        self
    }
}

/// A buffer, for [`Gpu::wrap_raw_buffer`](crate::Gpu::wrap_raw_buffer).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RawBuffer(pub(crate) crosswire_vulkan::RawBuffer);

impl RawBuffer {
    /// A bound `VkBuffer` with its size and `VkBufferUsageFlags`.
    pub fn new(buffer: u64, size: u64, usage: u32) -> Self {
        Self(crosswire_vulkan::RawBuffer {
            buffer,
            size,
            usage,
            memory: None,
        })
    }

    /// Describes its memory.
    pub fn memory(mut self, memory: RawMemory) -> Self {
        self.0.memory = Some(memory.0);
        self
    }
}

/// An image, for [`Gpu::wrap_raw_image`](crate::Gpu::wrap_raw_image).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RawImage(pub(crate) crosswire_vulkan::RawImage);

impl RawImage {
    /// A bound `VkImage` with optimal tiling and one sample, and its `VkImageUsageFlags`.
    pub fn new(image: u64, desc: ImageDesc, usage: u32) -> Self {
        Self(crosswire_vulkan::RawImage {
            image,
            desc: desc.0,
            usage,
            memory: None,
        })
    }

    /// Describes its memory.
    pub fn memory(mut self, memory: RawMemory) -> Self {
        self.0.memory = Some(memory.0);
        self
    }
}
