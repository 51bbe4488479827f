//! Checks a step's arguments against its shader's reflection.

use crosswire_scheduler::Mode;
use crosswire_vulkan::{
    ALIGNMENT, Binding, BindingKind, Channel, Constant, Filter, Interface, Number, Sampler,
};

use super::Draft;
use crate::decl::{Decl, Image};
use crate::element::ElementType;
use crate::error::{Error, Result, ensure};

/// The arguments that go to bindings, in order. The others fill push constants.
pub(crate) fn bound(args: &[Decl]) -> impl Iterator<Item = &Decl> {
    args.iter().filter(|arg| scalar_type(arg).is_none())
}

fn scalar_type(arg: &Decl) -> Option<ElementType> {
    match arg {
        Decl::Value(_, element) | Decl::Param(_, element) => Some(*element),
        _ => None,
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    match names.len() {
        0 => "none".into(),
        count => format!("{count} ({})", names.join(", ")),
    }
}

pub(super) fn arguments(graph: &Draft<'_>, interface: &Interface, args: &[Decl]) -> Result<()> {
    let (bindings, given) = (&interface.bindings, bound(args).count());
    ensure!(
        given == bindings.len(),
        "{given} buffers, images and samplers were given, but the shader uses {}",
        listed(bindings.iter().map(|binding| &binding.name))
    );
    for (binding, arg) in bindings.iter().zip(bound(args)) {
        let subject = || {
            format!(
                "{} cannot go to binding `{}`",
                graph.describe(arg),
                binding.name
            )
        };
        bind(graph, binding, arg).map_err(|error| error.about(subject()))?;
    }
    filters(interface, args).map_err(|error| error.about("an image that the shader samples"))?;

    let scalars: Vec<_> = args
        .iter()
        .filter_map(|arg| Some((arg, scalar_type(arg)?)))
        .collect();
    let constants = &interface.constants;
    // One struct may fill the whole block, with or without its trailing padding.
    if let [(_, ElementType::Opaque(bytes))] = scalars[..]
        && constants.len() > 1
        && constants[0].offset == 0
        && (interface.constant_bytes..=interface.constant_bytes.next_multiple_of(16))
            .contains(&bytes)
    {
        return Ok(());
    }
    ensure!(
        scalars.len() == constants.len(),
        "{} scalars were given, but the shader's push constants have {}",
        scalars.len(),
        listed(constants.iter().map(|constant| &constant.name))
    );
    for (constant, (arg, element)) in constants.iter().zip(scalars) {
        ensure!(
            fits(constant, element),
            "push constant `{}` is {}, but {} was given",
            constant.name,
            constant.number.map_or_else(
                || format!("{} bytes", constant.bytes),
                |number| number.to_string()
            ),
            graph.describe(arg)
        );
    }
    Ok(())
}

fn fits(constant: &Constant, element: ElementType) -> bool {
    match constant.number {
        Some(Number::Float(bytes)) => element == ElementType::Float(bytes),
        Some(Number::Sint(bytes)) => element == ElementType::Sint(bytes),
        Some(Number::Uint(bytes)) => element == ElementType::Uint(bytes),
        // A member's size may include up to 12 bytes of padding.
        None => {
            element.is_opaque()
                && element.bytes().next_multiple_of(16) == constant.bytes.next_multiple_of(16)
                && element.bytes() <= constant.bytes
        }
    }
}

fn bind(graph: &Draft<'_>, binding: &Binding, arg: &Decl) -> Result<()> {
    let device = &graph.backend.device;
    match (binding.kind, arg) {
        (BindingKind::Storage | BindingKind::Uniform, Decl::Buffer { extent, .. }) => {
            let most = match binding.kind {
                BindingKind::Storage => device.limits().max_storage_buffer_range,
                _ => device.limits().max_uniform_buffer_range,
            };
            let (offset, bytes, least) = (extent.offset, extent.bytes, binding.least_bytes);
            ensure!(bytes > 0, "it is empty");
            ensure!(
                bytes >= least.into(),
                "it has {bytes} bytes, but the binding's type takes {least}\nhelp: lengthen it, or give the array no fixed length"
            );
            ensure!(
                bytes.next_multiple_of(4) <= most.into(),
                "it has {bytes} bytes, but this device binds {most} at most\nhelp: work on slices of it"
            );
            ensure!(
                offset.is_multiple_of(ALIGNMENT),
                "the slice starts at byte {offset}, not at a multiple of {ALIGNMENT}\n\
                 help: bind more of the buffer, and pass the offset as a push constant"
            );
        }
        (
            BindingKind::StorageImage | BindingKind::Texture,
            Decl::Image {
                image,
                sampler: None,
                ..
            },
        )
        | (
            BindingKind::SampledTexture,
            Decl::Image {
                image,
                sampler: Some(_),
                ..
            },
        ) => {
            let desc = &image.desc.0;
            if let Some(why) =
                binding.refuses(desc, desc.usage(device), image.levels().len() as u32)
            {
                return Err(Error::invalid(why));
            }
        }
        (BindingKind::Sampler, Decl::Sampler(_)) => {}
        (kind, _) => {
            return Err(Error::invalid(match kind {
                BindingKind::Storage | BindingKind::Uniform => "it takes a buffer",
                BindingKind::StorageImage | BindingKind::Texture => {
                    "it takes an image, with no sampler"
                }
                BindingKind::SampledTexture => {
                    "it takes an image with its sampler\nhelp: use `sampled`"
                }
                BindingKind::Sampler => "it takes a sampler",
            }));
        }
    }
    match (arg.mode(), binding.reads, binding.writes) {
        (Some(Mode::Read), _, true) => Err(Error::invalid(
            "it is declared `read`, but the shader writes it\nhelp: declare it with `write` or `update`",
        )),
        (Some(Mode::Write), _, false) => Err(Error::invalid(
            "it is declared `write`, but the shader never writes it\nhelp: declare it with `read`",
        )),
        (Some(Mode::Write), true, _) => Err(Error::invalid(
            "it is declared `write`, which discards its contents, but the shader reads it\n\
             help: declare it with `update`, after a `fill` if nothing has written it",
        )),
        _ => Ok(()),
    }
}

/// Checks each image against the samplers that the shader reads it through.
fn filters(interface: &Interface, args: &[Decl]) -> Result<()> {
    let pairs = || interface.bindings.iter().zip(bound(args));
    for (texture, arg) in pairs() {
        let Decl::Image { image, sampler, .. } = arg else {
            continue;
        };
        filterable(image, *sampler)?;
        for (binding, other) in pairs() {
            if let Decl::Sampler(sampler) = other
                && binding.samples(texture)
            {
                filterable(image, Some(*sampler))?;
            }
        }
    }
    Ok(())
}

pub(super) fn filterable(image: &Image, sampler: Option<Sampler>) -> Result<()> {
    let format = image.desc.format();
    let linear = sampler.is_some_and(|sampler| sampler.filter == Filter::Linear);
    ensure!(
        !linear || !matches!(Channel::of(format), Channel::Uint | Channel::Sint),
        "{format:?} holds integers, which cannot be interpolated\nhelp: use `Sampler::NEAREST`"
    );
    Ok(())
}
