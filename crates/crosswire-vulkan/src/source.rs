//! From shader source to a loaded module.

use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use vulkano::shader::spirv::{ExecutionModel, Spirv};
use vulkano::shader::{EntryPoint, ShaderModule, ShaderModuleCreateInfo};

use crate::device::Device;
use crate::error::{Error, ErrorKind, Result, While};
use crate::interface::Interface;
use crate::reflect;
use crate::spirv::{check_whole, merge_sets, without_needless_layout};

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

/// A programmable stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// A compute shader.
    Compute,
    /// A vertex shader.
    Vertex,
    /// A fragment shader.
    Fragment,
}

/// One entry point of a shader, loaded on a device.
pub struct Module {
    pub(crate) entry: EntryPoint,
    pub(crate) interface: Interface,
}

pub(crate) fn compile_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Compile, message)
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
        let mut words = match source {
            Source::Wgsl(text) => from_wgsl(text, stage, entry)?,
            #[cfg(feature = "glsl")]
            Source::Glsl(text) => crate::glsl::compile(text, stage)?,
            Source::Spirv(words) => words.clone(),
        };
        let unreadable = |error| compile_error(format!("this is not valid SPIR-V: {error}"));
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
        let interface = reflect::interface(&spirv, id, &info)?;
        // SAFETY: naga and glslang write valid SPIR-V, and the caller vouches for any other.
        let module =
            unsafe { ShaderModule::new(device.inner.clone(), ShaderModuleCreateInfo::new(&words)) };
        let entry = (module.while_("loading a shader")?)
            .entry_point_with_execution(&info.name, model)
            .ok_or_else(|| {
                compile_error(format!("there are several entry points `{}`", info.name))
            })?;
        Ok(Self { entry, interface })
    }
}

fn choose<T>(mut entries: Vec<(String, T)>, stage: Stage, wanted: Option<&str>) -> Result<T> {
    let found = match wanted {
        Some(wanted) => entries.iter().position(|(name, _)| name == wanted),
        None => (entries.len() == 1).then_some(0),
    };
    if let Some(found) = found {
        return Ok(entries.swap_remove(found).1);
    }
    let stage = format!("{stage:?}").to_lowercase();
    let names: Vec<_> = entries
        .iter()
        .map(|(name, _)| format!("`{name}`"))
        .collect();
    Err(compile_error(match (wanted, names.join(", ")) {
        (_, names) if names.is_empty() => format!("the shader has no {stage} entry point"),
        (Some(wanted), names) => {
            format!("the shader has no {stage} entry point `{wanted}`; it has {names}")
        }
        (None, names) => format!(
            "the shader has several {stage} entry points: {names}\nhelp: name one with `entry`"
        ),
    }))
}

fn from_wgsl(text: &str, stage: Stage, entry: Option<&str>) -> Result<Vec<u32>> {
    let module =
        naga::front::wgsl::parse_str(text).map_err(|e| compile_error(e.emit_to_string(text)))?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all())
        .validate(&module)
        .map_err(|error| compile_error(error.emit_to_string(text)))?;
    let shader_stage = match stage {
        Stage::Compute => naga::ShaderStage::Compute,
        Stage::Vertex => naga::ShaderStage::Vertex,
        Stage::Fragment => naga::ShaderStage::Fragment,
    };
    let entries = (module.entry_points.iter())
        .filter(|point| point.stage == shader_stage)
        .map(|point| (point.name.clone(), point.name.clone()));
    let entry_point = choose(entries.collect(), stage, entry)?;
    let chosen = Some((shader_stage, entry_point.as_str()));
    let (module, info) = naga::back::pipeline_constants::process_overrides(
        &module,
        &info,
        chosen,
        &Default::default(),
    )
    .map_err(|error| compile_error(format!("an `override` needs a default value: {error}")))?;

    // Buffers share allocations, so the driver's own robustness would not keep them apart.
    let checked = BoundsCheckPolicy::ReadZeroSkipWrite;
    let mut options = spv::Options {
        // Later versions forbid the strides that naga gives to local arrays.
        lang_version: (1, 4),
        bounds_check_policies: BoundsCheckPolicies {
            index: BoundsCheckPolicy::Restrict,
            buffer: checked,
            image_load: checked,
            binding_array: checked,
        },
        // A driver may take a loop that never ends as leave to drop the checks around it.
        force_loop_bounding: true,
        use_storage_input_output_16: false,
        ..Default::default()
    };
    // Errors quote the names of bindings and constants.
    options.flags |= spv::WriterFlags::DEBUG | spv::WriterFlags::FORCE_POINT_SIZE;
    let pipeline = spv::PipelineOptions {
        shader_stage,
        entry_point,
    };
    let mut written = spv::write_vec(&module, &info, &options, Some(&pipeline));
    if matches!(written, Err(spv::Error::FeatureNotImplemented(_))) {
        // naga cannot skip an atomic operation that is out of bounds, but it can clamp its index.
        options.bounds_check_policies.buffer = BoundsCheckPolicy::Restrict;
        written = spv::write_vec(&module, &info, &options, Some(&pipeline));
    }
    written
        .map(|words| without_needless_layout(&words))
        .map_err(|error| compile_error(format!("the shader cannot be written as SPIR-V: {error}")))
}
