//! The extensions and features that a device needs, and those that are used where present.

use std::collections::HashMap;
use std::sync::OnceLock;

use vulkano::Version;
use vulkano::device::physical::PhysicalDevice;
use vulkano::device::{DeviceExtensions, DeviceFeatures};

use crate::error::{Error, ErrorKind, Result};

macro_rules! features {
    ($($name:ident),* $(,)?) => {
        DeviceFeatures { $($name: true,)* ..DeviceFeatures::empty() }
    };
}

const REQUIRED: DeviceFeatures = features![
    buffer_device_address,
    dynamic_rendering,
    robust_buffer_access,
    robust_image_access,
    synchronization2,
    timeline_semaphore
];

/// Beside those for draws and traces, every feature that only widens what a shader may do.
const OPTIONAL: DeviceFeatures = features![
    compute_derivative_group_linear,
    compute_derivative_group_quads,
    cooperative_matrix,
    draw_indirect_first_instance,
    fragment_shader_barycentric,
    fragment_shader_pixel_interlock,
    fragment_shader_sample_interlock,
    fragment_stores_and_atomics,
    full_draw_index_uint32,
    geometry_shader,
    host_query_reset,
    image_cube_array,
    image_footprint,
    independent_blend,
    large_points,
    maintenance4,
    multi_draw_indirect,
    multi_viewport,
    multiview,
    runtime_descriptor_array,
    sample_rate_shading,
    sampler_anisotropy,
    scalar_block_layout,
    shader_buffer_float16_atomic_add,
    shader_buffer_float16_atomic_min_max,
    shader_buffer_float16_atomics,
    shader_buffer_float32_atomic_add,
    shader_buffer_float32_atomic_min_max,
    shader_buffer_float32_atomics,
    shader_buffer_float64_atomic_add,
    shader_buffer_float64_atomic_min_max,
    shader_buffer_float64_atomics,
    shader_buffer_int64_atomics,
    shader_clip_distance,
    shader_cull_distance,
    shader_demote_to_helper_invocation,
    shader_device_clock,
    shader_draw_parameters,
    shader_early_and_late_fragment_tests,
    shader_expect_assume,
    shader_float16,
    shader_float16_vector_atomics,
    shader_float64,
    shader_float_controls2,
    shader_image_float32_atomic_add,
    shader_image_float32_atomic_min_max,
    shader_image_float32_atomics,
    shader_image_gather_extended,
    shader_image_int64_atomics,
    shader_input_attachment_array_dynamic_indexing,
    shader_input_attachment_array_non_uniform_indexing,
    shader_int16,
    shader_int64,
    shader_int8,
    shader_integer_dot_product,
    shader_integer_functions2,
    shader_maximal_reconvergence,
    shader_output_layer,
    shader_output_viewport_index,
    shader_quad_control,
    shader_raw_access_chains,
    shader_resource_min_lod,
    shader_resource_residency,
    shader_sampled_image_array_dynamic_indexing,
    shader_sampled_image_array_non_uniform_indexing,
    shader_shared_float16_atomic_add,
    shader_shared_float16_atomic_min_max,
    shader_shared_float16_atomics,
    shader_shared_float32_atomic_add,
    shader_shared_float32_atomic_min_max,
    shader_shared_float32_atomics,
    shader_shared_float64_atomic_add,
    shader_shared_float64_atomic_min_max,
    shader_shared_float64_atomics,
    shader_shared_int64_atomics,
    shader_sm_builtins,
    shader_storage_buffer_array_dynamic_indexing,
    shader_storage_buffer_array_non_uniform_indexing,
    shader_storage_image_array_dynamic_indexing,
    shader_storage_image_array_non_uniform_indexing,
    shader_storage_image_extended_formats,
    shader_storage_image_multisample,
    shader_storage_image_read_without_format,
    shader_storage_image_write_without_format,
    shader_storage_texel_buffer_array_dynamic_indexing,
    shader_storage_texel_buffer_array_non_uniform_indexing,
    shader_subgroup_clock,
    shader_subgroup_extended_types,
    shader_subgroup_rotate,
    shader_subgroup_rotate_clustered,
    shader_subgroup_uniform_control_flow,
    shader_terminate_invocation,
    shader_tessellation_and_geometry_point_size,
    shader_uniform_buffer_array_dynamic_indexing,
    shader_uniform_buffer_array_non_uniform_indexing,
    shader_uniform_texel_buffer_array_dynamic_indexing,
    shader_uniform_texel_buffer_array_non_uniform_indexing,
    shader_zero_initialize_workgroup_memory,
    storage_buffer16_bit_access,
    storage_buffer8_bit_access,
    storage_input_output16,
    storage_push_constant16,
    storage_push_constant8,
    subgroup_broadcast_dynamic_id,
    tessellation_shader,
    uniform_and_storage_buffer16_bit_access,
    uniform_and_storage_buffer8_bit_access,
    uniform_buffer_standard_layout,
    variable_pointers,
    variable_pointers_storage_buffer,
    vertex_pipeline_stores_and_atomics,
    vulkan_memory_model,
    vulkan_memory_model_availability_visibility_chains,
    vulkan_memory_model_device_scope,
    workgroup_memory_explicit_layout,
    workgroup_memory_explicit_layout16_bit_access,
    workgroup_memory_explicit_layout8_bit_access,
    workgroup_memory_explicit_layout_scalar_block_layout
];

/// The extensions that only widen what a shader may do.
const FOR_SHADERS: DeviceExtensions = DeviceExtensions {
    amd_gcn_shader: true,
    amd_shader_ballot: true,
    amd_shader_early_and_late_fragment_tests: true,
    amd_shader_explicit_vertex_parameter: true,
    amd_shader_image_load_store_lod: true,
    amd_shader_trinary_minmax: true,
    amd_texture_gather_bias_lod: true,
    ext_fragment_shader_interlock: true,
    ext_post_depth_coverage: true,
    ext_shader_atomic_float: true,
    ext_shader_atomic_float2: true,
    ext_shader_image_atomic_int64: true,
    ext_shader_stencil_export: true,
    ext_shader_subgroup_ballot: true,
    ext_shader_subgroup_vote: true,
    ext_shader_viewport_index_layer: true,
    google_decorate_string: true,
    google_hlsl_functionality1: true,
    google_user_type: true,
    intel_shader_integer_functions2: true,
    khr_cooperative_matrix: true,
    khr_fragment_shader_barycentric: true,
    khr_shader_clock: true,
    khr_shader_expect_assume: true,
    khr_shader_float_controls2: true,
    khr_shader_maximal_reconvergence: true,
    khr_shader_quad_control: true,
    khr_shader_subgroup_rotate: true,
    khr_shader_subgroup_uniform_control_flow: true,
    khr_workgroup_memory_explicit_layout: true,
    nv_compute_shader_derivatives: true,
    nv_raw_access_chains: true,
    nv_shader_atomic_float16_vector: true,
    nv_shader_image_footprint: true,
    nv_shader_sm_builtins: true,
    nv_shader_subgroup_partitioned: true,
    ..DeviceExtensions::empty()
};

/// The feature that the specification calls `name`.
fn feature_named(name: &str) -> Option<DeviceFeatures> {
    const COUNT: usize = size_of::<DeviceFeatures>();
    // vulkano gives no way from a name to its field, so each byte is set in turn.
    assert_eq!(DeviceFeatures::empty().into_iter().count(), COUNT);
    let only = |index| {
        let flags: [bool; COUNT] = std::array::from_fn(|at| at == index);
        // SAFETY: the struct has as many `bool`s as bytes, so it has nothing else.
        unsafe { std::mem::transmute::<[bool; COUNT], DeviceFeatures>(flags) }
    };
    static BY_NAME: OnceLock<HashMap<&str, usize>> = OnceLock::new();
    let by_name = BY_NAME.get_or_init(|| {
        let named = |index| Some((only(index).into_iter().find(|&(_, set)| set)?.0, index));
        (0..COUNT).filter_map(named).collect()
    });
    by_name.get(name).copied().map(only)
}

/// The features among `names` that vulkano knows.
pub(crate) fn features_named(names: &[String]) -> DeviceFeatures {
    let known = names.iter().filter_map(|name| feature_named(name));
    known.fold(DeviceFeatures::empty(), |all, one| all | one)
}

/// What to enable on a Vulkan 1.3 device.
#[derive(Clone, Copy, Debug)]
pub struct Requirements {
    /// Extensions without which the device is refused.
    pub extensions: DeviceExtensions,
    /// Features without which the device is refused.
    pub features: DeviceFeatures,
    /// Extensions for inlined kernels, traces and shaders.
    pub optional_extensions: DeviceExtensions,
    /// Features for traces, and those that widen what shaders may do.
    pub optional_features: DeviceFeatures,
}

/// What a device needs. With `export`, it must also share memory and semaphores.
pub fn requirements(export: bool) -> Requirements {
    Requirements {
        extensions: DeviceExtensions {
            khr_push_descriptor: true,
            khr_external_memory_fd: export && cfg!(unix),
            khr_external_semaphore_fd: export && cfg!(unix),
            khr_external_memory_win32: export && cfg!(windows),
            khr_external_semaphore_win32: export && cfg!(windows),
            ..DeviceExtensions::empty()
        },
        features: REQUIRED,
        optional_extensions: DeviceExtensions {
            ext_calibrated_timestamps: true,
            nvx_binary_import: export,
            nvx_image_view_handle: export,
            ..FOR_SHADERS
        },
        optional_features: OPTIONAL,
    }
}

impl Requirements {
    /// Leaves out the extensions for inlined kernels.
    pub fn without_inlining(mut self) -> Self {
        self.optional_extensions.nvx_binary_import = false;
        self.optional_extensions.nvx_image_view_handle = false;
        self
    }

    /// Also requires the extensions and features with these names.
    pub fn and(mut self, names: &[String]) -> Result<Self> {
        for name in names {
            let extension = DeviceExtensions::from_iter([name.as_str()]);
            match feature_named(name) {
                Some(feature) => self.features |= feature,
                None if extension != DeviceExtensions::empty() => self.extensions |= extension,
                None => {
                    return Err(Error::invalid(format!(
                        "Vulkan 1.3.281 has no device extension or feature called {name:?}\n\
                         help: spell it as the specification does: `VK_KHR_ray_query`, `fillModeNonSolid`"
                    )));
                }
            }
        }
        Ok(self)
    }

    /// The required extensions and features, with the optional ones that `device` has.
    pub fn for_device(&self, device: &PhysicalDevice) -> (DeviceExtensions, DeviceFeatures) {
        (
            self.extensions | (self.optional_extensions & *device.supported_extensions()),
            self.features | (self.optional_features & *device.supported_features()),
        )
    }

    /// Refuses a device that lacks something required. `help` is the remedy.
    pub(crate) fn check(
        &self,
        device: &PhysicalDevice,
        extensions: &DeviceExtensions,
        features: &DeviceFeatures,
        help: &str,
    ) -> Result<()> {
        let version = [("Vulkan 1.3", device.api_version() < Version::V1_3)];
        let missing: Vec<_> = (version.into_iter())
            .chain(self.extensions - *extensions)
            .chain(self.features - *features)
            .filter_map(|(name, missing)| missing.then_some(name))
            .collect();
        if missing.is_empty() {
            return Ok(());
        }
        let (name, missing) = (&device.properties().device_name, missing.join(", "));
        let message = format!("Vulkan device \"{name}\" lacks {missing}\nhelp: {help}");
        Err(Error::new(ErrorKind::Unavailable, message))
    }
}
