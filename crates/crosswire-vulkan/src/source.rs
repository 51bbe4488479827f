//! From shader source to a loaded module.

use vulkano::shader::spirv::{ExecutionModel, Spirv};
use vulkano::shader::{EntryPoint, ShaderModule, ShaderModuleCreateInfo};

use crate::device::Device;
use crate::error::{Error, Result, While};
use crate::interface::Interface;
use crate::reflect;
use crate::spirv::{GROUP, check_whole, merge_sets};
use crate::stage::{Stage, choose};
use crate::wgsl::{self, LeastBytes};

/// A shader's code.
#[derive(Clone, Debug)]
pub enum Source {
    /// WGSL text.
    Wgsl(String),
    /// GLSL text.
    #[cfg(feature = "glsl")]
    Glsl(String),
    /// SPIR-V words.
    Spirv(Vec<u32>),
}

/// One entry point of a shader, loaded on a device.
pub struct Module {
    pub(crate) entry: EntryPoint,
    pub(crate) interface: Interface,
}

impl Module {
    /// Compiles the entry point named `entry`, or the only one for `stage`.
    ///
    /// # Safety
    ///
    /// SPIR-V must be valid for Vulkan. Text has no conditions.
    pub unsafe fn new(
        device: &Device,
        source: &Source,
        stage: Stage,
        entry: Option<&str>,
    ) -> Result<Self> {
        let (mut words, least) = match source {
            Source::Wgsl(text) => wgsl::compile(text, stage, entry)?,
            #[cfg(feature = "glsl")]
            Source::Glsl(text) => (crate::glsl::compile(text, stage)?, LeastBytes::new()),
            Source::Spirv(words) => (words.clone(), LeastBytes::new()),
        };
        let unreadable = |error| Error::compile(format!("this is not valid SPIR-V: {error}"));
        check_whole(&words)?;
        merge_sets(&mut words)?;
        let mut spirv = Spirv::new(&words).map_err(unreadable)?;
        spirv.apply_specialization(&Default::default());
        let model = match stage {
            Stage::Compute => ExecutionModel::GLCompute,
            Stage::Vertex => ExecutionModel::Vertex,
            Stage::Fragment => ExecutionModel::Fragment,
        };
        let entries = vulkano::shader::reflect::entry_points(&spirv)
            .filter(|(_, info)| info.execution_model == model)
            .map(|(id, info)| (info.name.clone(), (id, info)));
        let (id, info) = choose(entries.collect(), stage, entry)?;
        let mut interface = reflect::interface(&spirv, id, &info)?;
        for binding in &mut interface.bindings {
            let declared = (binding.number / GROUP, binding.number % GROUP);
            binding.least_bytes = least.get(&declared).copied().unwrap_or(0);
        }
        // SAFETY: naga and glslang write valid SPIR-V, and the caller vouches for any other.
        let module =
            unsafe { ShaderModule::new(device.inner.clone(), ShaderModuleCreateInfo::new(&words)) };
        let entry = (module.while_("loading a shader")?)
            .entry_point_with_execution(&info.name, model)
            .ok_or_else(|| {
                Error::compile(format!("there are several entry points `{}`", info.name))
            })?;
        Ok(Self { entry, interface })
    }
}
