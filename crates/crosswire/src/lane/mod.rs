//! The lanes: what each can run, and handing that to its driver.
//!
//! There are three kinds. A Vulkan queue and a CUDA stream each have their own forms and their own
//! replay cache. The twin lane stands in for CUDA on the software path, with the host's forms.

mod assignment;
mod bindings;
mod call;
mod cuda;
mod executable;
mod frame;
mod host;
mod kernel;
mod twin;
mod vulkan;

use crosswire_scheduler::{Api, Issued, Lane, Ticket};

use crate::device::Device;
use crate::error::Result;
pub(crate) use assignment::{Assignment, Outcome};
pub(crate) use bindings::{Bindings, InputValue};
pub(crate) use call::{Call, CudaCall, CudaFn, HostFn, TwinCall, VulkanFn, contained};
pub(crate) use cuda::{Capture, CudaForm};
pub(crate) use executable::{Executable, Form, Outline, Step};
pub(crate) use frame::{Frame, PipelineMemory, Prerequisites, RunData};
pub(crate) use host::{HostForm, run_on_host};
pub(crate) use kernel::{KernelLaunch, KernelParam};
pub(crate) use vulkan::{
    DrawForm, DrawLayout, PassForm, Role, Target, VulkanForm, draw_within, is_large_pass,
    shader_operands,
};

/// What a lane's thread issues its tickets through.
pub(crate) trait Driver {
    /// Hands over the ticket's waits, its work and its signal. Gives the signal, unless nothing was
    /// left to submit. A part that fails by itself goes into `outcome`.
    fn issue(
        &self,
        work: &Assignment<'_>,
        ticket: &mut Ticket,
        outcome: &mut Outcome,
    ) -> Result<Option<Issued>>;
}

/// The driver of a lane, for the calling thread.
pub(crate) fn driver_for(device: &Device, lane: Lane) -> Box<dyn Driver + '_> {
    match (lane.api, &device.cuda) {
        (Api::Vulkan, _) => Box::new(vulkan::VulkanLane::new(lane)),
        (_, Some(cuda)) => Box::new(cuda::CudaLane::new(cuda, lane)),
        (_, None) => Box::new(twin::TwinLane),
    }
}
