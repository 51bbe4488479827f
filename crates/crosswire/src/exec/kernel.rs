//! Turning a launch step's arguments into what a driver takes, for either API.

use crosswire_cuda::{Launch, Params};

use super::RunData;
use crate::backend::Backend;
use crate::decl::Decl;
use crate::error::{Lift, Result};
use crate::program::CompiledKernel;
use crate::step::{Body, StepDecl};

/// Which API launches a kernel. The two address the same memory differently.
#[derive(Clone, Copy)]
pub(super) enum Side<'a> {
    Cuda,
    Vulkan(&'a Backend),
}

/// Packs a launch step's arguments, and gives its kernel and size, or `None` if it is empty.
pub(super) fn prepare<'a>(
    step: &'a StepDecl,
    run: &RunData,
    side: Side<'_>,
    params: &mut Params,
) -> Result<Option<(&'a CompiledKernel, Launch)>> {
    let Body::Launch {
        kernel,
        size,
        overlap,
        ..
    } = &step.body
    else {
        unreachable!("callers pass launch steps")
    };
    params.clear();
    for arg in &step.args {
        if let Some(bytes) = run.scalar(arg) {
            params.push_bytes(bytes);
            continue;
        }
        params.push(match (arg, side) {
            (Decl::Buffer { extent, .. }, Side::Cuda) => run.address(extent).cuda,
            (Decl::Buffer { extent, .. }, Side::Vulkan(_)) => run.address(extent).vulkan,
            (Decl::Image { image, sampler, .. }, Side::Cuda) => run
                .place(image.resource.index)
                .shared_image()
                .cuda_handle(image.levels().start, *sampler)?,
            (Decl::Image { image, .. }, Side::Vulkan(backend)) => {
                let view = run
                    .place(image.resource.index)
                    .shared_image()
                    .vulkan
                    .view(image.levels())
                    .lift()?;
                // SAFETY: a kernel is inlined only if its images are single levels that can be surfaces.
                unsafe { backend.device.surface_handle(&view) }
            }
            _ => 0,
        });
    }
    let launch = size.launch(|input| run.count(input))?;
    Ok(launch.map(|launch| (kernel, launch.with_programmatic(*overlap))))
}

impl CompiledKernel {
    pub(super) fn function(&self) -> &crosswire_cuda::Function {
        self.0
            .function
            .as_ref()
            .expect("kernels are loaded wherever there is CUDA")
    }
}
