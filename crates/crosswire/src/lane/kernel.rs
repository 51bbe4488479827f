//! A kernel's launch, and filling its parameters for either API.

use std::sync::Arc;

use crosswire_cuda::{Function, Launch, Params};
use crosswire_translate::BUFFER_ALIGNMENT;
use crosswire_vulkan::Sampler;

use super::Bindings;
use crate::device::{Device, LoadedShader, PinnedRange};
use crate::error::{Lift, Result, ensure};
use crate::ir::{Bytes, Grid, Operand};

pub(crate) struct KernelLaunch {
    pub function: Function,
    pub grid: Grid,
    /// Whether it may start while the kernel before it finishes.
    pub overlap: bool,
    pub params: Vec<KernelParam>,
}

/// Where one of a kernel's parameters comes from. Numbers are positions among the step's operands.
pub(crate) enum KernelParam {
    /// An operand as a kernel takes it: a value, an address, a surface, a texture object or null.
    Operand(usize),
    Constant(Bytes),
    /// The address of pinned memory.
    Pinned(Box<PinnedRange>),
    /// The address of a buffer that a translated shader binds.
    Binding(usize),
    /// A texture object that reads an image through this sampler.
    Texture(usize, Sampler),
    /// The step's values as a shader's push constants, in a block of this size.
    PushConstants(Arc<LoadedShader>, u32),
}

impl KernelParam {
    pub fn constant<T: bytemuck::Pod>(value: T) -> Self {
        Self::Constant(Bytes::from_slice(bytemuck::bytes_of(&value)))
    }
}

/// Which API launches a kernel. The two address the same memory differently.
#[derive(Clone, Copy)]
pub(super) enum Launcher<'a> {
    Cuda,
    Vulkan(&'a Device),
}

impl KernelLaunch {
    /// Fills `params` for one run, and gives the launch's size, or `None` if it is empty.
    pub(super) fn prepare(
        &self,
        operands: &[Operand],
        run: &Bindings,
        launcher: Launcher<'_>,
        params: &mut Params,
    ) -> Result<Option<Launch>> {
        params.clear();
        for param in &self.params {
            match *param {
                KernelParam::Operand(index) => match run.scalar(&operands[index]) {
                    Some(bytes) => params.push_bytes(bytes),
                    None => params.push(handle(&operands[index], run, launcher)?),
                },
                KernelParam::Constant(ref bytes) => params.push_bytes(bytes),
                KernelParam::Pinned(ref pinned) => params.push(pinned.address.device_ptr()),
                KernelParam::Binding(index) => {
                    let address = handle(&operands[index], run, launcher)?;
                    ensure!(
                        address.is_multiple_of(BUFFER_ALIGNMENT),
                        "argument {} is at {address:#x}, but a shader's buffers start at a multiple \
                         of {BUFFER_ALIGNMENT} bytes\nhelp: give it an allocation of its own",
                        index + 1
                    );
                    params.push(address)
                }
                KernelParam::Texture(index, sampler) => params.push(
                    run.image(&operands[index])
                        .0
                        .cuda_handle(0, Some(sampler))?,
                ),
                KernelParam::PushConstants(ref shader, bytes) => {
                    let mut block = run.push_constants(shader.compiled.interface(), operands);
                    block.resize(bytes as usize, 0);
                    params.push_bytes(&block)
                }
            };
        }
        let launch = self.grid.launch(|input| run.count(input))?;
        Ok(launch.map(|launch| launch.with_programmatic(self.overlap)))
    }
}

/// The address, surface or texture object that stands for an operand.
fn handle(operand: &Operand, run: &Bindings, launcher: Launcher<'_>) -> Result<u64> {
    Ok(match (operand, launcher) {
        (Operand::Buffer { extent, .. }, Launcher::Cuda) => run.address(extent).device_ptr(),
        (Operand::Buffer { extent, .. }, Launcher::Vulkan(_)) => run.address(extent).vulkan,
        (Operand::Image { sampler, .. }, Launcher::Cuda) => {
            let (image, levels) = run.image(operand);
            image.cuda_handle(levels.start, *sampler)?
        }
        (Operand::Image { .. }, Launcher::Vulkan(device)) => {
            let (image, levels) = run.image(operand);
            let view = image.vulkan().view(levels).lift()?;
            // SAFETY: a kernel is inlined only if its images are single levels that can be surfaces.
            unsafe { device.vulkan().surface_handle(&view) }
        }
        _ => 0,
    })
}
