//! What the fake's physical devices say of themselves: every feature, and generous limits.

use std::ffi::c_void;

use ash::vk;

use crate::records::Adapter;

/// Answers a call that first counts, then fills a list.
fn enumerate<T: Copy>(items: &[T], count: &mut u32, out: *mut T) -> ash::prelude::VkResult<()> {
    *count = items.len() as u32;
    if !out.is_null() && !items.is_empty() {
        // SAFETY: the caller made room for as many as the first call counted.
        unsafe { out.copy_from(items.as_ptr(), items.len()) };
    }
    Ok(())
}

/// The structure of one type in a chain of outputs.
fn chained<'a, T: vk::TaggedStructure>(chain: *mut c_void) -> Option<&'a mut T> {
    let mut next = chain.cast::<vk::BaseOutStructure<'_>>();
    // SAFETY: each link starts with its type and the next link, and is of that type.
    unsafe {
        while next.as_ref()?.s_type != T::STRUCTURE_TYPE {
            next = (*next).p_next;
        }
        next.cast::<T>().as_mut()
    }
}

/// Sets each 32-bit word of a structure of numbers, from the byte `from` on.
fn fill<T>(target: &mut T, from: usize, word: u32) {
    for offset in (from..size_of::<T>()).step_by(4) {
        // SAFETY: the word is within the structure, where any bits are valid.
        unsafe {
            std::ptr::from_mut(target)
                .byte_add(offset)
                .cast::<u32>()
                .write(word)
        };
    }
}

fn enable_all<T: vk::TaggedStructure>(chain: *mut c_void) {
    if let Some(features) = chained::<T>(chain) {
        fill(features, size_of::<vk::BaseOutStructure<'_>>(), vk::TRUE);
    }
}

fn properties(adapter: &Adapter) -> vk::PhysicalDeviceProperties {
    let mut limits = vk::PhysicalDeviceLimits::default();
    fill(&mut limits, 0, 1 << 16);
    let limits = (limits.buffer_image_granularity(1).non_coherent_atom_size(1))
        .min_memory_map_alignment(1)
        .viewport_bounds_range([-65536.0, 65536.0])
        .min_texel_buffer_offset_alignment(16)
        .min_uniform_buffer_offset_alignment(16)
        .min_storage_buffer_offset_alignment(16)
        .optimal_buffer_copy_offset_alignment(1)
        .optimal_buffer_copy_row_pitch_alignment(1)
        .framebuffer_color_sample_counts(vk::SampleCountFlags::TYPE_1);
    let kind = match adapter.software {
        true => vk::PhysicalDeviceType::CPU,
        false => vk::PhysicalDeviceType::DISCRETE_GPU,
    };
    let properties = vk::PhysicalDeviceProperties::default().api_version(vk::API_VERSION_1_3);
    (properties
        .device_type(kind)
        .limits(limits)
        .device_name(adapter.name))
    .unwrap()
}

const SHARED: vk::ExternalMemoryProperties = vk::ExternalMemoryProperties {
    external_memory_features: vk::ExternalMemoryFeatureFlags::EXPORTABLE,
    export_from_imported_handle_types: vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD,
    compatible_handle_types: vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD,
};

// A physical device's handle is its place in the list, from 1.
functions! { state:
    fallible {
        vkEnumerateInstanceVersion(out: &mut u32) { enumerate(&[vk::API_VERSION_1_3], &mut 0, out) }
        vkEnumerateInstanceExtensionProperties(_layer: u64, count: &mut u32, out: *mut u64) {
            enumerate(&[], count, out)
        }
        vkEnumeratePhysicalDevices(_instance: u64, count: &mut u32, out: *mut u64) {
            enumerate(&Vec::from_iter(1..=state.adapters.len() as u64), count, out)
        }
        vkEnumerateDeviceExtensionProperties(
            _adapter: u64, _layer: u64, count: &mut u32, out: *mut vk::ExtensionProperties
        ) {
            let names = [vk::KHR_PUSH_DESCRIPTOR_NAME, vk::KHR_EXTERNAL_MEMORY_FD_NAME, vk::KHR_EXTERNAL_SEMAPHORE_FD_NAME];
            let extension = |name| vk::ExtensionProperties::default().extension_name(name).unwrap();
            enumerate(&names.map(extension), count, out)
        }
        vkGetPhysicalDeviceImageFormatProperties2(_adapter: u64, _info: u64, out: &mut vk::ImageFormatProperties2<'_>) {
            fill(&mut out.image_format_properties, 0, 1 << 16);
            out.image_format_properties.sample_counts = vk::SampleCountFlags::TYPE_1;
            if let Some(external) = chained::<vk::ExternalImageFormatProperties<'_>>(out.p_next) {
                external.external_memory_properties = SHARED;
            }
            Ok(())
        }
    }
    infallible {
        vkGetPhysicalDeviceProperties(adapter: usize, out: *mut vk::PhysicalDeviceProperties) {
            _ = enumerate(&[properties(&state.adapters[adapter - 1])], &mut 0, out);
        }
        vkGetPhysicalDeviceProperties2(adapter: usize, out: &mut vk::PhysicalDeviceProperties2<'_>) {
            let adapter = &state.adapters[adapter - 1];
            out.properties = properties(adapter);
            if let Some(more) = chained::<vk::PhysicalDeviceVulkan11Properties<'_>>(out.p_next) {
                (more.device_uuid, more.max_memory_allocation_size) = ([adapter.uuid; 16], 1 << 30);
                more.max_per_set_descriptors = 1024;
            }
            if let Some(more) = chained::<vk::PhysicalDeviceVulkan12Properties<'_>>(out.p_next) {
                more.max_timeline_semaphore_value_difference = u64::MAX;
                more.max_per_stage_update_after_bind_resources = 64;
                more.max_per_stage_descriptor_update_after_bind_storage_buffers = 64;
                more.max_descriptor_set_update_after_bind_storage_buffers = 64;
            }
            if let Some(more) = chained::<vk::PhysicalDeviceVulkan13Properties<'_>>(out.p_next) {
                more.max_buffer_size = 1 << 30;
            }
            if let Some(push) = chained::<vk::PhysicalDevicePushDescriptorPropertiesKHR<'_>>(out.p_next) {
                push.max_push_descriptors = 32;
            }
        }
        vkGetPhysicalDeviceFeatures2(_adapter: u64, out: &mut vk::PhysicalDeviceFeatures2<'_>) {
            fill(&mut out.features, 0, vk::TRUE);
            enable_all::<vk::PhysicalDeviceVulkan11Features<'_>>(out.p_next);
            enable_all::<vk::PhysicalDeviceVulkan12Features<'_>>(out.p_next);
            enable_all::<vk::PhysicalDeviceVulkan13Features<'_>>(out.p_next);
        }
        vkGetPhysicalDeviceMemoryProperties2(_adapter: u64, out: &mut vk::PhysicalDeviceMemoryProperties2<'_>) {
            use vk::MemoryPropertyFlags as Flags;
            let types = [Flags::DEVICE_LOCAL, Flags::HOST_VISIBLE | Flags::HOST_COHERENT];
            out.memory_properties = vk::PhysicalDeviceMemoryProperties::default()
                .memory_types(&types.map(|flags| vk::MemoryType::default().property_flags(flags)))
                .memory_heaps(&[vk::MemoryHeap::default().size(8 << 30)]);
        }
        vkGetPhysicalDeviceQueueFamilyProperties2(
            _adapter: u64, count: &mut u32, out: *mut vk::QueueFamilyProperties2<'_>
        ) {
            use vk::QueueFlags as Flags;
            let family = |flags| {
                let family = vk::QueueFamilyProperties::default().queue_flags(flags).queue_count(2);
                vk::QueueFamilyProperties2::default().queue_family_properties(family)
            };
            _ = enumerate(&[Flags::GRAPHICS | Flags::COMPUTE, Flags::TRANSFER].map(family), count, out);
        }
        vkGetPhysicalDeviceFormatProperties2(_adapter: u64, _format: u32, out: &mut vk::FormatProperties2<'_>) {
            // Everything up to linear filtering, and transfers.
            const FEATURES: u32 = 0xdfff;
            fill(&mut out.format_properties, 0, FEATURES);
            if let Some(more) = chained::<vk::FormatProperties3<'_>>(out.p_next) {
                more.optimal_tiling_features = vk::FormatFeatureFlags2::from_raw(FEATURES.into());
                more.buffer_features = more.optimal_tiling_features;
            }
        }
        vkGetPhysicalDeviceExternalBufferProperties(_adapter: u64, _info: u64, out: &mut vk::ExternalBufferProperties<'_>) {
            out.external_memory_properties = SHARED;
        }
        vkGetPhysicalDeviceExternalSemaphoreProperties(
            _adapter: u64, _info: u64, out: &mut vk::ExternalSemaphoreProperties<'_>
        ) {
            out.external_semaphore_features = vk::ExternalSemaphoreFeatureFlags::EXPORTABLE;
            out.compatible_handle_types = vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD;
        }
    }
}
