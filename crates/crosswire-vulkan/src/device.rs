//! The logical device and its queues, whether ours or an application's.

use std::collections::HashMap;
use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;
use vulkano::device::physical::PhysicalDevice;
use vulkano::device::{
    DeviceCreateInfo, DeviceExtensions, DeviceProperties, QueueCreateInfo, QueueFlags,
};
use vulkano::image::sampler::Sampler as VulkanoSampler;
use vulkano::instance::InstanceCreateInfo;
use vulkano::{Version, VulkanObject};

use crate::claims::check_claims;
use crate::error::{Error, Result, While};
use crate::instance::{Adapter, Instance, library};
use crate::requirements::{Requirements, features_named, requirements};
use crate::sampler::Sampler;

pub(crate) type VulkanoQueue = Arc<vulkano::device::Queue>;

const GENERAL: QueueFlags = QueueFlags::GRAPHICS.union(QueueFlags::COMPUTE);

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

/// A device with a main queue and, where the hardware has them, transfer-only queues.
pub struct Device {
    samplers: Mutex<HashMap<Sampler, Arc<VulkanoSampler>>>,
    pub(crate) queues: [VulkanoQueue; 3],
    /// The queue that presents: the main one, or another of its family.
    pub(crate) for_windows: VulkanoQueue,
    /// One NVIDIA driver fails when two queues of a device submit at once.
    pub(crate) submitting: Mutex<()>,
    pub(crate) raw: ash::Device,
    pub(crate) inner: Arc<vulkano::device::Device>,
    pub(crate) exports: bool,
    instance: Arc<Instance>,
}

/// An application's device, as raw handles.
#[derive(Clone, Debug, Default)]
pub struct RawDevice {
    /// The `VkInstance`, created for Vulkan 1.3 or later.
    pub instance: u64,
    /// The `VkPhysicalDevice`.
    pub physical_device: u64,
    /// The `VkDevice`.
    pub device: u64,
    /// The family and index of the main queue, then of up to two transfer queues.
    pub queues: Vec<(u32, u32)>,
    /// The names of the extensions that the device was created with.
    pub extensions: Vec<String>,
    /// The names of its enabled features, as the specification spells them.
    pub features: Vec<String>,
    /// The names of the extensions that the instance was created with.
    pub instance_extensions: Vec<String>,
}

impl Device {
    /// Creates a device with what it `needs`. With `export`, its memory and timelines can be given
    /// to CUDA.
    pub fn new(
        instance: Arc<Instance>,
        adapter: &Adapter,
        export: bool,
        needs: &Requirements,
    ) -> Result<Arc<Self>> {
        let physical = &adapter.inner;
        let (extensions, features) = (
            physical.supported_extensions(),
            physical.supported_features(),
        );
        needs.check(physical, extensions, features, "update its driver")?;

        let families = physical.queue_family_properties();
        let main = (families.iter())
            .position(|family| family.queue_flags.contains(GENERAL))
            .ok_or_else(|| Error::invalid("the Vulkan device has no graphics and compute queue"))?;
        // Only this family's copies overlap with CUDA kernels. Video families can copy too,
        // but beside CUDA kernels the optical-flow one is far slower.
        let transfer = families.iter().position(|family| {
            family.queue_flags - QueueFlags::SPARSE_BINDING == QueueFlags::TRANSFER
        });
        let counts = transfer.map(|family| (family, families[family].queue_count.min(2)));
        let (mut enabled_extensions, enabled_features) = needs.for_device(physical);
        let has_windows =
            physical.instance().enabled_extensions().khr_surface && extensions.khr_swapchain;
        enabled_extensions.khr_swapchain |= has_windows;
        // Presenting may block its queue, so it gets a second one where there is one.
        let main_queues = families[main].queue_count.min(1 + u32::from(has_windows));
        let info = DeviceCreateInfo {
            queue_create_infos: queue_infos([(main, main_queues)].into_iter().chain(counts)),
            enabled_extensions,
            enabled_features,
            ..Default::default()
        };
        let (_, queues) =
            vulkano::device::Device::new(physical.clone(), info).while_("creating a device")?;
        let mut queues: Vec<_> = queues.collect();
        let for_windows = (main_queues > 1).then(|| queues.remove(1));
        Ok(Self::assemble(instance, queues, for_windows, export))
    }

    /// Uses an application's queues: the main one, then up to two for transfers.
    pub fn adopt(
        queues: Vec<VulkanoQueue>,
        export: bool,
        validate: bool,
        further: &[String],
    ) -> Result<Arc<Self>> {
        let Some(main) = queues.first() else {
            return Err(Error::invalid("no Vulkan queue was given"));
        };
        let device = main.device();
        let physical = device.physical_device();
        requirements(export).and(further)?.check(
            physical,
            device.enabled_extensions(),
            device.enabled_features(),
            "enable what `crosswire::vulkan::requirements` lists when you create the device",
        )?;
        let flags = |queue: &VulkanoQueue| {
            physical.queue_family_properties()[queue.queue_family_index() as usize].queue_flags
        };
        if !flags(main).contains(GENERAL) {
            let message = "the main queue's family must support both graphics and compute";
            return Err(Error::invalid(message));
        }
        let copies = GENERAL | QueueFlags::TRANSFER;
        if (queues.iter()).any(|queue| queue.device() != device || !flags(queue).intersects(copies))
        {
            let message = "transfer queues must support transfers, on the main queue's device";
            return Err(Error::invalid(message));
        }
        let instance = Instance::adopt(device.instance().clone(), validate)?;
        Ok(Self::assemble(instance, queues, None, export))
    }

    /// Wraps raw handles for [`Device::adopt`]. The wrappers never destroy them.
    ///
    /// # Safety
    ///
    /// The handles are as `raw` describes them, and outlive every object made on the queues.
    pub unsafe fn wrap(raw: &RawDevice) -> Result<Vec<VulkanoQueue>> {
        use vk::Handle;
        if [raw.instance, raw.physical_device, raw.device].contains(&0) {
            return Err(Error::invalid("a raw Vulkan handle is null"));
        }
        let info = InstanceCreateInfo {
            max_api_version: Some(Version::V1_3),
            enabled_extensions: raw.instance_extensions.iter().map(|name| &**name).collect(),
            ..Default::default()
        };
        let handle = vk::Instance::from_raw(raw.instance);
        // SAFETY: the caller vouches for the handle.
        let instance =
            unsafe { vulkano::instance::Instance::from_handle(library()?, handle, info) };
        // vulkano has no borrowed instance or device: a leaked reference keeps it from destroying them.
        std::mem::forget(instance.clone());
        let handle = vk::PhysicalDevice::from_raw(raw.physical_device);
        // SAFETY: the caller vouches for the handle.
        let physical = unsafe { PhysicalDevice::from_handle(instance, handle) }
            .while_("reading the physical device")?;

        let mut counts = std::collections::BTreeMap::new();
        for &(family, index) in &raw.queues {
            let properties = physical.queue_family_properties().get(family as usize);
            if properties.is_none_or(|properties| index >= properties.queue_count) {
                let message = format!("the device has no queue {index} in family {family}");
                return Err(Error::invalid(message));
            }
            let count = counts.entry(family as usize).or_insert(0);
            *count = (index + 1).max(*count);
        }
        let info = DeviceCreateInfo {
            queue_create_infos: queue_infos(counts),
            enabled_extensions: DeviceExtensions::from_iter(raw.extensions.iter().map(|s| &**s)),
            enabled_features: features_named(&raw.features),
            ..Default::default()
        };
        let handle = vk::Device::from_raw(raw.device);
        // SAFETY: the caller vouches for the handle.
        unsafe { check_claims(&physical, handle, &info) }?;
        // SAFETY: the caller vouches for the handle and for how it was created.
        let (device, queues) =
            unsafe { vulkano::device::Device::from_handle(physical, handle, info) };
        let queues: Vec<_> = queues.collect();
        // Dropping a queue would wait on it, and it may be one that the application is using.
        std::mem::forget((device, queues.clone()));
        let find = |&(family, index): &(u32, u32)| {
            (queues.iter())
                .find(|queue| (queue.queue_family_index(), queue.queue_index()) == (family, index))
        };
        Ok(raw.queues.iter().filter_map(find).cloned().collect())
    }

    fn assemble(
        instance: Arc<Instance>,
        queues: Vec<VulkanoQueue>,
        for_windows: Option<VulkanoQueue>,
        exports: bool,
    ) -> Arc<Self> {
        let inner = queues[0].device().clone();
        let load = inner.instance().fns().v1_0.get_device_proc_addr;
        // SAFETY: the functions are loaded from this device, which `inner` keeps alive.
        let raw = unsafe {
            let function = |name: &std::ffi::CStr| {
                load(inner.handle(), name.as_ptr()).map_or(std::ptr::null(), |f| f as _)
            };
            ash::Device::load_with(function, inner.handle())
        };
        Arc::new(Self {
            samplers: Mutex::default(),
            queues: std::array::from_fn(|i| queues[i.min(queues.len() - 1)].clone()),
            for_windows: for_windows.unwrap_or_else(|| queues[0].clone()),
            submitting: Mutex::default(),
            raw,
            inner,
            exports,
            instance,
        })
    }

    /// The instance that the device belongs to.
    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    /// The physical device.
    pub fn adapter(&self) -> Adapter {
        Adapter::new(self.inner.physical_device().clone())
    }

    /// The device as vulkano knows it.
    pub fn vulkano(&self) -> &Arc<vulkano::device::Device> {
        &self.inner
    }

    /// One of the queues as vulkano knows it.
    pub fn queue(&self, queue: Queue) -> &VulkanoQueue {
        &self.queues[queue as usize]
    }

    /// The device's limits.
    pub fn limits(&self) -> &DeviceProperties {
        self.inner.physical_device().properties()
    }

    /// The family that a queue belongs to.
    pub fn family(&self, queue: Queue) -> u32 {
        self.queue(queue).queue_family_index()
    }

    /// The device's object for a sampler, which lives as long as the device.
    pub fn sampler(&self, wanted: Sampler) -> Result<Arc<VulkanoSampler>> {
        let mut samplers = self.samplers.lock();
        if let Some(sampler) = samplers.get(&wanted) {
            return Ok(sampler.clone());
        }
        let most_anisotropy = match self.inner.enabled_features().sampler_anisotropy {
            true => self.limits().max_sampler_anisotropy,
            false => 1.0,
        };
        let sampler = VulkanoSampler::new(self.inner.clone(), wanted.create_info(most_anisotropy))
            .while_("creating a sampler")?;
        Ok(samplers.entry(wanted).or_insert(sampler).clone())
    }

    /// The most layers that one render pass of the device's can draw at once.
    pub fn most_views(&self) -> u32 {
        let has_views = self.inner.enabled_features().multiview;
        let most = self.limits().max_multiview_view_count.filter(|_| has_views);
        most.unwrap_or(1).clamp(1, u32::BITS)
    }

    /// Whether transfers have a queue family of their own.
    pub fn has_transfer_queue(&self) -> bool {
        self.family(Queue::TransferA) != self.family(Queue::Main)
    }
}

fn queue_infos(counts: impl IntoIterator<Item = (usize, u32)>) -> Vec<QueueCreateInfo> {
    let info = |(family, count): (usize, u32)| QueueCreateInfo {
        queue_family_index: family as u32,
        queues: vec![0.5; count as usize],
        ..Default::default()
    };
    counts.into_iter().map(info).collect()
}
