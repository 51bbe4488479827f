//! Opening a device that suits both wgpu and Crosswire, or joining one that an engine opens.

use std::ffi::CStr;
use std::sync::Arc;

use ash::vk::{self, Handle};
use crosswire::vulkan::{RawDevice, Requirements, requirements, software_requirements};
use crosswire::{Gpu, GpuBuilder};
use parking_lot::Mutex;

use super::{Link, Vulkan, another_instance, hal, wgpu};
use crate::queue_lock::{self, Joint};
use crate::requirements::{Creation, Prepared, chain};
use crate::{Error, Result};

const NVIDIA: u32 = 0x10de;

type Configure = Arc<dyn Fn(GpuBuilder) -> GpuBuilder + Send + Sync>;

/// Settings for a [`Link`].
#[derive(Clone, Default)]
#[must_use]
pub struct LinkBuilder {
    software: bool,
    without_inlining: bool,
    configure: Option<Configure>,
}

/// Prepares a device that an engine creates, and then joins it. Clones share what they have prepared.
#[derive(Clone, Debug)]
pub struct DeviceHook {
    settings: LinkBuilder,
    prepared: Arc<Mutex<Vec<Prepared>>>,
}

impl LinkBuilder {
    /// Takes any Vulkan device, and runs host twins in place of CUDA: see [`Gpu::software`].
    pub fn software(mut self) -> Self {
        self.software = true;
        self
    }

    /// Leaves out the extension that inlines kernels: see [`GpuBuilder::without_inlining`] for why.
    pub fn without_inlining(mut self) -> Self {
        self.without_inlining = true;
        self
    }

    /// Changes the `Gpu`'s own settings, such as its time-out.
    pub fn gpu(
        mut self,
        configure: impl Fn(GpuBuilder) -> GpuBuilder + Send + Sync + 'static,
    ) -> Self {
        self.configure = Some(Arc::new(configure));
        self
    }

    /// Opens the first device that suits both, with the features and limits that wgpu is asked for.
    pub fn open(self, descriptor: &wgpu::DeviceDescriptor<'_>) -> Result<Link> {
        let (instance, mut adapters) = locking_instance()?;
        adapters.retain(|exposed| self.software || exposed.info.vendor == NVIDIA);
        adapters.sort_by_key(|exposed| exposed.info.device_type == wgpu::DeviceType::Cpu);
        let which = if self.software {
            "Vulkan device"
        } else {
            "NVIDIA GPU"
        };
        let mut failure = Error::Unavailable(format!(
            "wgpu finds no {which}\nhelp: `crosswire doctor` says what is missing"
        ));
        for exposed in adapters {
            // SAFETY: this instance listed it.
            let adapter = unsafe { instance.create_adapter_from_hal(exposed) };
            match self.clone().hook().open_on(&instance, &adapter, descriptor) {
                Ok(link) => return Ok(link),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// For an engine that opens the device itself.
    pub fn hook(self) -> DeviceHook {
        DeviceHook {
            settings: self,
            prepared: Arc::default(),
        }
    }

    fn requirements(&self) -> Requirements {
        match (self.software, self.without_inlining) {
            (true, _) => software_requirements(),
            (false, true) => requirements().without_inlining(),
            (false, false) => requirements(),
        }
    }
}

/// An instance whose devices take Crosswire's lock, and its adapters.
fn locking_instance() -> Result<(wgpu::Instance, Vec<hal::ExposedAdapter<Vulkan>>)> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    descriptor.backends = wgpu::Backends::VULKAN;
    if std::env::var_os("CROSSWIRE_VALIDATE").is_some_and(|value| value == "1") {
        descriptor.flags |= wgpu::InstanceFlags::debugging();
    }
    let flags = descriptor.flags;
    let first: &'static _ = Box::leak(Box::new(wgpu::Instance::new(descriptor)));
    // SAFETY: the first instance is never dropped, and the second destroys nothing of it.
    unsafe {
        let first = first.as_hal::<Vulkan>().ok_or_else(|| {
            Error::Unavailable(
                "wgpu cannot start Vulkan\nhelp: `crosswire doctor` says what is missing".into(),
            )
        })?;
        let first = first.shared_instance();
        let table = queue_lock::locking_table(first.entry(), first.raw_instance());
        let second = another_instance(first, table, flags).map_err(Error::wgpu)?;
        let adapters = hal::Instance::enumerate_adapters(&second, None);
        Ok((wgpu::Instance::from_hal::<Vulkan>(second), adapters))
    }
}

impl DeviceHook {
    /// Adds Crosswire's extensions, features and queues. Call it from the callback of wgpu's
    /// `open_with_callback`, which Bevy offers as `add_create_device_callback`.
    pub fn prepare(
        &self,
        arguments: &mut hal::vulkan::CreateDeviceCallbackArgs<'_, '_, '_>,
        adapter: &hal::vulkan::Adapter,
    ) {
        self.prepare_queues(arguments, adapter, false)
    }

    /// Sharing wgpu's queue saves a semaphore each way in every run, but wgpu has to take our lock.
    fn prepare_queues(
        &self,
        arguments: &mut hal::vulkan::CreateDeviceCallbackArgs<'_, '_, '_>,
        adapter: &hal::vulkan::Adapter,
        shares_queue: bool,
    ) {
        let (instance, physical) = (adapter.shared_instance(), adapter.raw_physical_device());
        let version = adapter
            .physical_device_capabilities()
            .properties()
            .api_version;
        if version.min(instance.instance_api_version()) < vk::API_VERSION_1_3 {
            return;
        }
        let core = arguments.device_features.get_core();
        // wgpu shows its features only by chaining them. It does so again later, so they are unchained.
        let shown = arguments
            .device_features
            .add_to_device_create(Default::default());
        // SAFETY: the adapter's handles are valid, and `arguments` lends us wgpu's structures.
        let prepared = unsafe {
            let chained = chain(shown.p_next);
            chained
                .iter()
                .for_each(|&link| (*link).p_next = std::ptr::null_mut());
            let creation = Creation {
                instance: instance.raw_instance(),
                physical,
                extensions: arguments.extensions,
                queues: arguments.queue_create_infos,
                info: arguments.create_info,
                core,
                chained,
            };
            creation.prepare(&self.settings.requirements(), shares_queue)
        };
        self.prepared.lock().push(prepared);
    }

    /// Joins a device that this hook has prepared.
    ///
    /// The device needs a second graphics queue, as NVIDIA's have. Where there is only one, open it
    /// with [`LinkBuilder::open`], and give that to the engine.
    pub fn join(
        &self,
        instance: &wgpu::Instance,
        adapter: &wgpu::Adapter,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
    ) -> Result<Link> {
        self.link((instance, adapter, device, queue), false)
    }

    fn open_on(
        &self,
        instance: &wgpu::Instance,
        adapter: &wgpu::Adapter,
        descriptor: &wgpu::DeviceDescriptor<'_>,
    ) -> Result<Link> {
        let (features, limits) = (descriptor.required_features, &descriptor.required_limits);
        let (name, lacking) = (adapter.get_info().name, features - adapter.features());
        if !lacking.is_empty() {
            return Err(Error::Unavailable(format!(
                "{name} lacks wgpu's features {lacking}"
            )));
        }
        let mut exceeded = Vec::new();
        limits.check_limits_with_fail_fn(&adapter.limits(), false, |limit, _, _| {
            exceeded.push(limit)
        });
        if !exceeded.is_empty() {
            return Err(Error::Unavailable(format!(
                "{name} does not reach wgpu's limits {}",
                exceeded.join(", ")
            )));
        }
        // SAFETY: the adapter has the features and limits, and the callback only adds what it has too.
        let (device, queue) = unsafe {
            let on_vulkan = adapter
                .as_hal::<Vulkan>()
                .expect("the instance has only Vulkan");
            let callback = Box::new(
                |mut arguments: hal::vulkan::CreateDeviceCallbackArgs<'_, '_, '_>| {
                    self.prepare_queues(&mut arguments, &on_vulkan, true)
                },
            );
            let opened = on_vulkan.open_with_callback(
                features,
                limits,
                &descriptor.memory_hints,
                Some(callback),
            );
            adapter
                .create_device_from_hal(opened.map_err(Error::wgpu)?, descriptor)
                .map_err(Error::wgpu)?
        };
        self.link((instance, adapter, &device, &queue), true)
    }

    fn link(
        &self,
        (instance, adapter, device, queue): (
            &wgpu::Instance,
            &wgpu::Adapter,
            &wgpu::Device,
            &wgpu::Queue,
        ),
        takes_the_lock: bool,
    ) -> Result<Link> {
        let unavailable = |message: &str| Error::Unavailable(message.into());
        // SAFETY: nothing here destroys a handle.
        let on_vulkan = unsafe { device.as_hal::<Vulkan>().zip(queue.as_hal::<Vulkan>()) };
        let (on_vulkan, its_queue) =
            on_vulkan.ok_or_else(|| unavailable("wgpu's device is not on Vulkan"))?;
        if its_queue.as_raw() != on_vulkan.raw_queue() {
            return Err(unavailable("the queue belongs to another device"));
        }
        let extensions = on_vulkan.enabled_device_extensions();
        let made_it = |prepared: &&Prepared| {
            extensions
                .iter()
                .any(|name| std::ptr::eq(*name, prepared.mark))
        };
        let prepared = self.prepared.lock().iter().find(made_it).cloned().ok_or_else(|| {
            unavailable(
                "the device was not prepared for Crosswire\n\
                 help: it needs Vulkan 1.3, and this hook's `prepare` in the callback that creates it",
            )
        })?;
        let shares_queue =
            prepared.main_queue == (on_vulkan.queue_family_index(), on_vulkan.queue_index());
        if shares_queue && !takes_the_lock {
            return Err(unavailable(
                "the device has one graphics queue, which an engine's wgpu would use with no lock\n\
                 help: open the device with `LinkBuilder::open`, and give that to the engine",
            ));
        }

        let (shared, handle) = (on_vulkan.shared_instance(), on_vulkan.raw_device().handle());
        let names = |all: &[&CStr]| {
            Vec::from_iter(all.iter().map(|name| name.to_string_lossy().into_owned()))
        };
        let physical = on_vulkan.raw_physical_device().as_raw();
        let raw = RawDevice::new(
            shared.raw_instance().handle().as_raw(),
            physical,
            handle.as_raw(),
            prepared.main_queue,
        )
        .enabled(names(extensions), prepared.features)
        .instance_extensions(names(shared.extensions()));
        let raw = (prepared.transfer_queues.into_iter()).fold(raw, |raw, (family, index)| {
            raw.transfer_queue(family, index)
        });
        let mut builder = Gpu::builder();
        if let Some(configure) = &self.settings.configure {
            builder = configure(builder);
        }
        if self.settings.software {
            builder = builder.software();
        }
        // SAFETY: the device is as `prepare` left it, and a link is never dropped. The queues are
        // Crosswire's alone, or wgpu takes the lock.
        let gpu = unsafe { builder.raw_vulkan(&raw) }.open()?;
        let link = Link::leak(
            gpu,
            (instance, adapter, device, queue),
            on_vulkan.raw_device(),
            shares_queue,
        )?;
        queue_lock::register(Joint {
            gpu: link.gpu(),
            device: handle,
            wgpus_queue: on_vulkan.raw_queue(),
            shares_queue,
        });
        Ok(link)
    }
}

impl std::fmt::Debug for LinkBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("LinkBuilder")
            .field("software", &self.software))
        .field("without_inlining", &self.without_inlining)
        .finish_non_exhaustive()
    }
}
