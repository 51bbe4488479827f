//! Adds what Crosswire needs to a device that wgpu is about to create.

use std::ffi::{CStr, CString};

use ash::vk::{self, TaggedStructure};
use crosswire::vulkan::Requirements;

/// Those of Crosswire's optional extensions that do not change what wgpu does.
const OPTIONAL: [&CStr; 4] = [
    ash::ext::calibrated_timestamps::NAME,
    ash::ext::shader_atomic_float::NAME,
    ash::nvx::binary_import::NAME,
    ash::nvx::image_view_handle::NAME,
];

/// A physical device, and the parts of a `VkDeviceCreateInfo` for it.
pub(crate) struct Creation<'a, 'next> {
    pub instance: &'a ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub extensions: &'a mut Vec<&'static CStr>,
    pub queues: &'a mut Vec<vk::DeviceQueueCreateInfo<'next>>,
    pub info: &'a mut vk::DeviceCreateInfo<'next>,
    /// wgpu's own features, which it adds to `info` afterwards.
    pub core: vk::PhysicalDeviceFeatures,
    pub chained: Vec<*mut vk::BaseOutStructure<'static>>,
}

/// What a device was created with.
#[derive(Clone, Debug)]
pub(crate) struct Prepared {
    /// A name in the device's extensions, at an address that no other device's has.
    pub mark: &'static CStr,
    pub features: Vec<&'static str>,
    /// By family and index. It is wgpu's own if that was asked for, or if the family has no other.
    pub main_queue: (u32, u32),
    pub transfer_queues: Vec<(u32, u32)>,
}

/// The structures in a chain.
///
/// # Safety
///
/// `next` is null or starts a valid chain.
pub(crate) unsafe fn chain(
    next: *const std::ffi::c_void,
) -> Vec<*mut vk::BaseOutStructure<'static>> {
    let present = |link: *mut vk::BaseOutStructure<'static>| (!link.is_null()).then_some(link);
    std::iter::successors(present(next.cast_mut().cast()), |&link| {
        // SAFETY: the caller vouches for each link.
        present(unsafe { (*link).p_next })
    })
    .collect()
}

impl Creation<'_, '_> {
    /// Whatever the device lacks is left out, for Crosswire to refuse by name if it needs it.
    ///
    /// # Safety
    ///
    /// The handles are valid, and `chained` points to structures that nothing else is using.
    pub unsafe fn prepare(mut self, needs: &Requirements, shares_queue: bool) -> Prepared {
        // SAFETY: the caller vouches for the handles and the structures.
        unsafe {
            let mark = self.add_extensions(needs);
            let enabled = self.add_features();
            let is_enabled = |name: &&str| {
                (enabled.iter()).any(|field| field.replace('_', "").eq_ignore_ascii_case(name))
            };
            let known = [needs.features(), needs.optional_features()].concat();
            let (main_queue, transfer_queues) = self.add_queues(shares_queue);
            Prepared {
                mark,
                features: known.into_iter().filter(is_enabled).collect(),
                main_queue,
                transfer_queues,
            }
        }
    }

    /// Gives the device's mark.
    unsafe fn add_extensions(&mut self, needs: &Requirements) -> &'static CStr {
        // SAFETY: see `prepare`.
        let supported = unsafe {
            self.instance
                .enumerate_device_extension_properties(self.physical)
        };
        let (required, optional) = (needs.extensions(), needs.optional_extensions());
        let is_wanted = |name: &&CStr| {
            let text = name.to_str().unwrap_or_default();
            required.contains(&text) || (optional.contains(&text) && OPTIONAL.contains(name))
        };
        let mut mark = c"";
        for extension in &supported.unwrap_or_default() {
            if let Some(name) = extension.extension_name_as_c_str().ok().filter(is_wanted) {
                self.extensions.retain(|known| *known != name);
                mark = Box::leak(CString::from(name).into_boxed_c_str());
                self.extensions.push(mark);
            }
        }
        mark
    }

    /// Gives the fields that are set, as ash spells them.
    ///
    /// Each goes in the structure of its own extension. wgpu uses those, and Vulkan forbids them
    /// beside the structures that hold all of a version's features.
    unsafe fn add_features(&mut self) -> Vec<&'static str> {
        let mut enabled = Vec::new();
        macro_rules! report {
            ($features:expr, $($field:ident),*) => {
                $(enabled.extend(($features.$field == vk::TRUE).then_some(stringify!($field)));)*
            };
        }
        macro_rules! enable {
            ($($structure:ident { $($field:ident),* })*) => {$({
                let mut supported = vk::$structure::default();
                let mut query = vk::PhysicalDeviceFeatures2::default().push_next(&mut supported);
                // SAFETY: see `prepare`.
                let wanted = unsafe {
                    self.instance.get_physical_device_features2(self.physical, &mut query);
                    self.structure::<vk::$structure<'static>>()
                };
                $(wanted.$field |= supported.$field;)*
                report!(wanted, $($field),*);
            })*};
        }
        report!(
            self.core,
            robust_buffer_access,
            draw_indirect_first_instance,
            fragment_stores_and_atomics,
            full_draw_index_uint32,
            image_cube_array,
            independent_blend,
            multi_draw_indirect,
            sample_rate_shading,
            sampler_anisotropy,
            shader_float64,
            shader_int16,
            shader_int64,
            vertex_pipeline_stores_and_atomics
        );
        enable! {
            PhysicalDevice16BitStorageFeatures { storage_buffer16_bit_access, uniform_and_storage_buffer16_bit_access, storage_push_constant16 }
            PhysicalDeviceBufferDeviceAddressFeatures { buffer_device_address }
            PhysicalDeviceDynamicRenderingFeatures { dynamic_rendering }
            PhysicalDeviceHostQueryResetFeatures { host_query_reset }
            PhysicalDeviceImageRobustnessFeatures { robust_image_access }
            PhysicalDeviceMultiviewFeatures { multiview }
            PhysicalDeviceShaderFloat16Int8Features { shader_float16 }
            PhysicalDeviceSynchronization2Features { synchronization2 }
            PhysicalDeviceTimelineSemaphoreFeatures { timeline_semaphore }
            PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures { shader_zero_initialize_workgroup_memory }
        }
        if self
            .extensions
            .contains(&ash::ext::shader_atomic_float::NAME)
        {
            enable! {
                PhysicalDeviceShaderAtomicFloatFeaturesEXT { shader_buffer_float32_atomics, shader_buffer_float32_atomic_add }
            }
        }
        enabled
    }

    /// The structure of this type that the device will be created with, which is added if need be.
    unsafe fn structure<T>(&mut self) -> &mut T
    where
        T: TaggedStructure + vk::ExtendsDeviceCreateInfo + Default + 'static,
    {
        // SAFETY: see `prepare`. A structure's tag says its type.
        unsafe {
            let is_it = |link: &*mut vk::BaseOutStructure<'_>| (**link).s_type == T::STRUCTURE_TYPE;
            let known = self
                .chained
                .iter()
                .copied()
                .chain(chain(self.info.p_next))
                .find(is_it);
            let found = known.unwrap_or_else(|| {
                // It has to outlive the callback that adds it.
                *self.info = self.info.push_next(Box::leak(Box::<T>::default()));
                self.info.p_next.cast_mut().cast()
            });
            &mut *found.cast()
        }
    }

    unsafe fn add_queues(&mut self, shares_queue: bool) -> ((u32, u32), Vec<(u32, u32)>) {
        static PRIORITIES: [f32; 16] = [1.0; 16];
        // SAFETY: see `prepare`.
        let families = unsafe {
            self.instance
                .get_physical_device_queue_family_properties(self.physical)
        };
        let wgpus_family = self.queues[0].queue_family_index;
        let mut add = |family: usize| {
            let info = vk::DeviceQueueCreateInfo::default().queue_family_index(family as u32);
            let known = (self.queues.iter())
                .position(|known| known.queue_family_index == info.queue_family_index);
            let position = known.unwrap_or_else(|| {
                self.queues.push(info);
                self.queues.len() - 1
            });
            let index = self.queues[position].queue_count;
            let priorities = PRIORITIES
                .get(..=index as usize)
                .filter(|_| index < families[family].queue_count)?;
            self.queues[position] = self.queues[position].queue_priorities(priorities);
            Some((family as u32, index))
        };
        let copies = families.iter().position(|family| {
            family.queue_flags & !vk::QueueFlags::SPARSE_BINDING == vk::QueueFlags::TRANSFER
        });
        let transfer_queues = [copies; 2]
            .into_iter()
            .filter_map(|family| add(family?))
            .collect();
        let own = (!shares_queue)
            .then(|| add(wgpus_family as usize))
            .flatten();
        (own.unwrap_or((wgpus_family, 0)), transfer_queues)
    }
}
