//! What the planned steps ask of each resource's memory, which memory from elsewhere may not offer.

use crosswire_scheduler::{Lane, Plan};
use crosswire_vulkan::BindingKind;
use vulkano::buffer::BufferUsage;
use vulkano::image::ImageUsage;

use super::Draft;
use super::shader::bound;
use crate::backend::Stored;
use crate::decl::{Decl, Home};
use crate::error::{Error, Result, ensure};
use crate::step::{Body, Role, StepDecl};

#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// The first step that uses the resource on the CUDA lane, and the first on a Vulkan queue.
    pub cuda: Option<usize>,
    pub vulkan: Option<usize>,
    pub host: bool,
    buffer: BufferUsage,
    image: ImageUsage,
}

pub(super) fn gather(graph: &Draft<'_>, steps: &[StepDecl], plan: &Plan) -> Result<Vec<Needs>> {
    let mut all = vec![Needs::default(); graph.resources.len()];
    for (index, (step, placed)) in steps.iter().zip(&plan.steps).enumerate() {
        for resource in step.args.iter().filter_map(Decl::resource) {
            let needs = &mut all[resource];
            match placed.lane {
                Lane::Cuda => needs.cuda = needs.cuda.or(Some(index)),
                Lane::Host => needs.host = true,
                _ => needs.vulkan = needs.vulkan.or(Some(index)),
            }
        }
        for (arg, buffer, image) in usages(step, placed.lane) {
            if let Some(resource) = arg.resource() {
                all[resource].buffer |= buffer;
                all[resource].image |= image;
            }
        }
    }
    for (decl, needs) in graph.resources.iter().zip(&all) {
        if let Home::Imported(stored) = &decl.home {
            needs.check(stored, steps)?;
        }
    }
    Ok(all)
}

/// The usage that a step needs of each argument, were it a buffer and were it an image.
fn usages(step: &StepDecl, lane: Lane) -> Vec<(&Decl, BufferUsage, ImageUsage)> {
    let (interface, args, roles) = match &step.body {
        Body::Dispatch(shader, _) => (shader.compute.interface(), &step.args[..], Vec::new()),
        Body::Draw(draw) => {
            let (args, resources) = draw.split(&step.args);
            (
                draw.raster().interface(),
                args,
                resources.iter().zip(&draw.roles).collect(),
            )
        }
        Body::Copy(_) | Body::Fill(_) | Body::UploadPinned(_) => {
            let transfer = |arg| match Decl::writes(arg) {
                true => (arg, BufferUsage::TRANSFER_DST, ImageUsage::TRANSFER_DST),
                false => (arg, BufferUsage::TRANSFER_SRC, ImageUsage::TRANSFER_SRC),
            };
            return step.args.iter().map(transfer).collect();
        }
        Body::Launch { .. } if lane == Lane::Vulkan => {
            let inlined = |arg| (arg, BufferUsage::SHADER_DEVICE_ADDRESS, ImageUsage::STORAGE);
            return step.args.iter().map(inlined).collect();
        }
        _ => return Vec::new(),
    };
    let bindings = bound(args)
        .zip(&interface.bindings)
        .map(|(arg, binding)| match binding.kind {
            BindingKind::Storage | BindingKind::StorageImage => {
                (arg, BufferUsage::STORAGE_BUFFER, ImageUsage::STORAGE)
            }
            _ => (arg, BufferUsage::UNIFORM_BUFFER, ImageUsage::SAMPLED),
        });
    let roles = roles.into_iter().map(|(arg, role)| match role {
        Role::Color(_) => (arg, BufferUsage::empty(), ImageUsage::COLOR_ATTACHMENT),
        Role::Depth(_) => (
            arg,
            BufferUsage::empty(),
            ImageUsage::DEPTH_STENCIL_ATTACHMENT,
        ),
        Role::Vertices => (arg, BufferUsage::VERTEX_BUFFER, ImageUsage::empty()),
        Role::Indices => (arg, BufferUsage::INDEX_BUFFER, ImageUsage::empty()),
        Role::Indirect => (arg, BufferUsage::INDIRECT_BUFFER, ImageUsage::empty()),
    });
    bindings.chain(roles).collect()
}

impl Needs {
    pub fn is_used(&self) -> bool {
        self.host || self.cuda.is_some() || self.vulkan.is_some()
    }

    /// Refuses memory that a step cannot use, and says how to make some that it can.
    pub fn check(&self, stored: &Stored, steps: &[StepDecl]) -> Result<()> {
        let (label, place) = (&stored.label, &stored.place);
        if let (Some(step), Some(why)) = (self.cuda, &place.not_in_cuda) {
            return Err(why
                .clone()
                .about(format_args!("{label:?}"))
                .in_step(&steps[step].label));
        }
        if let Some(step) = self.vulkan.filter(|_| !place.in_vulkan()) {
            let message = format!(
                "{label:?} is CUDA's own memory, which Vulkan cannot reach\n\
                 help: make it with `Gpu::persistent` and give CUDA its `device_ptr`, or copy it in a `cuda` step"
            );
            return Err(Error::invalid(message).in_step(&steps[step].label));
        }
        if let Some(image) = &place.image {
            let missing = self.image - image.vulkan.vulkano().usage();
            ensure!(
                missing.is_empty(),
                "image {label:?} lacks usage {missing:?}\nhelp: add it when you create the image"
            );
        } else if let Some(buffer) = &place.buffer {
            let missing = self.buffer - buffer.buffer().usage();
            ensure!(
                missing.is_empty(),
                "buffer {label:?} lacks usage {missing:?}\nhelp: add it when you create the buffer"
            );
        }
        Ok(())
    }
}
