//! Shaders: their source, and what they compile to.

use std::sync::Arc;

use crosswire_vulkan::{Compute, Module, Source, Stage};

use super::FixedParts;
use crate::error::{Lift, Result};
use crate::gpu::Gpu;

/// A shader's source, for [`Gpu::shader`] and [`Gpu::program`].
#[derive(Clone, Debug)]
pub struct Shader {
    source: Source,
    entry: Option<String>,
}

/// A compute shader, ready for [`Graph::dispatch`](crate::Graph::dispatch).
#[derive(Clone)]
pub struct CompiledShader {
    pub(crate) gpu: u64,
    pub(crate) compute: Arc<Compute>,
    pub(crate) fixed: Arc<FixedParts>,
}

/// A vertex and a fragment shader, ready for a [`Draw`](crate::Draw).
#[derive(Clone)]
pub struct Program {
    pub(crate) gpu: u64,
    pub(crate) stages: Arc<[Module; 2]>,
    pub(crate) fixed: Arc<FixedParts>,
}

impl Shader {
    /// WGSL text. Push constants are `var<immediate>`. Reads out of bounds give 0, and writes out
    /// of bounds do nothing, unless the shader indexes atomics in a buffer: then all its indices into
    /// buffers are clamped.
    pub fn wgsl(source: impl Into<String>) -> Self {
        Self::of(Source::Wgsl(source.into()))
    }

    /// GLSL text, for Vulkan.
    ///
    /// # Safety
    ///
    /// The shader stays within its buffers and arrays: nothing adds bounds checks to GLSL.
    #[cfg(feature = "glsl")]
    pub unsafe fn glsl(source: impl Into<String>) -> Self {
        Self::of(Source::Glsl(source.into()))
    }

    /// SPIR-V words.
    ///
    /// # Safety
    ///
    /// The module is valid for Vulkan, and stays within its buffers and arrays.
    pub unsafe fn spirv(words: impl Into<Vec<u32>>) -> Self {
        Self::of(Source::Spirv(words.into()))
    }

    /// Names the entry point, where the source has several for one stage.
    #[must_use]
    pub fn entry(mut self, name: impl Into<String>) -> Self {
        self.entry = Some(name.into());
        self
    }

    fn of(source: Source) -> Self {
        Self {
            source,
            entry: None,
        }
    }

    fn load(&self, gpu: &Gpu, stage: Stage, fixed: &mut FixedParts) -> Result<Module> {
        // SAFETY: the constructors of all but WGSL are unsafe, and ask for a valid module.
        let module = unsafe {
            Module::new(
                &gpu.backend().device,
                &self.source,
                stage,
                self.entry.as_deref(),
            )
        }
        .lift()?;
        if let Source::Wgsl(text) = &self.source {
            fixed.add(text, stage, self.entry.as_deref())?;
        }
        Ok(module)
    }
}

impl CompiledShader {
    /// The threads in a workgroup.
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.compute.interface().workgroup
    }
}

impl Gpu {
    /// Compiles a compute shader.
    pub fn shader(&self, shader: Shader) -> Result<CompiledShader> {
        let mut fixed = FixedParts::default();
        let module = shader.load(self, Stage::Compute, &mut fixed)?;
        let compute = Arc::new(Compute::new(&self.backend().device, module).lift()?);
        Ok(CompiledShader {
            gpu: self.backend().id,
            compute,
            fixed: Arc::new(fixed),
        })
    }

    /// Compiles a vertex and a fragment shader, which may have the same source.
    pub fn program(&self, vertex: Shader, fragment: Shader) -> Result<Program> {
        let mut fixed = FixedParts::default();
        let stages = Arc::new([
            vertex.load(self, Stage::Vertex, &mut fixed)?,
            fragment.load(self, Stage::Fragment, &mut fixed)?,
        ]);
        Ok(Program {
            gpu: self.backend().id,
            stages,
            fixed: Arc::new(fixed),
        })
    }
}
