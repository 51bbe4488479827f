//! Reading a shader's interface from its SPIR-V.

use vulkano::descriptor_set::layout::DescriptorType;
use vulkano::shader::spirv::{Decoration, ExecutionMode, Id, Instruction, Spirv, StorageClass};
use vulkano::shader::{DescriptorBindingRequirements, EntryPointInfo};

use crate::error::{Error, Result};
use crate::interface::{Binding, BindingKind, Constant, Interface, Number};
use crate::spirv::GROUP;

pub(crate) fn interface(spirv: &Spirv, function: Id, info: &EntryPointInfo) -> Result<Interface> {
    let mut bindings = (info.descriptor_binding_requirements.iter())
        .map(|(&(_, number), needs)| binding(spirv, number, needs))
        .collect::<Result<Vec<_>>>()?;
    bindings.sort_by_key(|binding| binding.number);
    let constant_bytes =
        (info.push_constant_requirements).map_or(0, |range| range.offset + range.size);
    let used: &[Id] = match spirv.function(function).entry_point() {
        Some(Instruction::EntryPoint { interface, .. }) => interface,
        _ => &[],
    };
    // Before SPIR-V 1.4, entry points do not list their push constants.
    let block =
        variables(spirv, StorageClass::PushConstant).max_by_key(|(id, _)| used.contains(id));
    let mut inputs: Vec<_> = variables(spirv, StorageClass::Input)
        .filter(|(id, _)| used.contains(id))
        .filter_map(|(id, kind)| {
            let location = decoration(spirv.id(id).decorations(), |found| match found {
                Decoration::Location { location } => Some(*location),
                _ => None,
            })?;
            let (number, components) = numbers(spirv, kind)?;
            Some((location, number, components))
        })
        .collect();
    inputs.sort_by_key(|input| input.0);
    Ok(Interface {
        bindings,
        constants: match block {
            Some((id, kind)) if constant_bytes > 0 => constants(spirv, id, kind, constant_bytes),
            _ => Vec::new(),
        },
        constant_bytes: constant_bytes.next_multiple_of(4),
        workgroup: workgroup(spirv, function).unwrap_or([1; 3]),
        inputs,
    })
}

fn binding(spirv: &Spirv, number: u32, needs: &DescriptorBindingRequirements) -> Result<Binding> {
    let is_bound_here = |found: &Decoration| {
        matches!(found, Decoration::Binding { binding_point } if *binding_point == number)
            .then_some(())
    };
    let variables = || {
        (spirv.global_variables().iter())
            .filter_map(Instruction::result_id)
            .filter(|&id| decoration(spirv.id(id).decorations(), is_bound_here).is_some())
    };
    let name = variables()
        .find_map(|id| name(spirv.id(id).names()))
        .unwrap_or_else(|| format!("group {}, binding {}", number / GROUP, number % GROUP));
    let kind = match (needs.descriptor_types.first(), needs.descriptor_count) {
        (Some(DescriptorType::StorageBuffer), Some(1)) => BindingKind::Storage,
        (Some(DescriptorType::UniformBuffer), Some(1)) => BindingKind::Uniform,
        (Some(DescriptorType::StorageImage), Some(1)) => BindingKind::StorageImage,
        (Some(DescriptorType::SampledImage), Some(1)) => BindingKind::Texture,
        (Some(DescriptorType::CombinedImageSampler), Some(1)) => BindingKind::SampledTexture,
        (Some(DescriptorType::Sampler), Some(1)) => BindingKind::Sampler,
        _ => {
            return Err(Error::compile(format!(
                "binding `{name}` is not a single buffer, image or sampler\n\
                 help: record such shaders yourself, in a `vulkan` step"
            )));
        }
    };
    if needs.descriptors.values().any(|one| one.sampler_compare) {
        return Err(Error::compile(format!(
            "binding `{name}` is a comparison sampler\nhelp: load the depth and compare it in the shader"
        )));
    }
    // vulkano does not follow an image into a function, so there its declaration has the last word.
    let may = |forbidden: Decoration| {
        let forbids = |found: &Decoration| (*found == forbidden).then_some(());
        let allows = |&id: &Id| decoration(spirv.id(id).decorations(), forbids).is_none();
        kind == BindingKind::StorageImage
            && variables().filter(allows).any(|id| is_passed(spirv, id))
    };
    let uses = || needs.descriptors.values();
    Ok(Binding {
        name,
        kind,
        reads: uses().any(|one| !one.memory_read.is_empty()) || may(Decoration::NonReadable),
        writes: uses().any(|one| !one.memory_write.is_empty()) || may(Decoration::NonWritable),
        least_bytes: 0,
        number,
        needs: needs.clone(),
    })
}

/// Whether a variable, or what was loaded from it, is an argument of a call.
fn is_passed(spirv: &Spirv, variable: Id) -> bool {
    let names_it = |&argument: &Id| match *spirv.id(argument).instruction() {
        Instruction::Load { pointer, .. } => pointer == variable,
        _ => argument == variable,
    };
    (spirv.functions().values())
        .flat_map(|function| function.instructions())
        .any(|found| matches!(found, Instruction::FunctionCall { arguments, .. } if arguments.iter().any(names_it)))
}

/// The global variables of a storage class, each with the type that it points to.
fn variables(spirv: &Spirv, class: StorageClass) -> impl Iterator<Item = (Id, Id)> {
    spirv.global_variables().iter().filter_map(move |variable| {
        let Instruction::Variable {
            result_type_id,
            result_id,
            storage_class,
            ..
        } = variable
        else {
            return None;
        };
        match spirv.id(*result_type_id).instruction() {
            Instruction::TypePointer { ty, .. } if *storage_class == class => {
                Some((*result_id, *ty))
            }
            _ => None,
        }
    })
}

fn constants(spirv: &Spirv, variable: Id, block: Id, end: u32) -> Vec<Constant> {
    let members_of = |id| match spirv.id(id).instruction() {
        Instruction::TypeStruct { member_types, .. } => member_types.as_slice(),
        _ => &[],
    };
    let types = members_of(block);
    // naga wraps a struct in a block of one member.
    if let [only] = *types
        && !members_of(only).is_empty()
    {
        return constants(spirv, variable, only, end);
    }
    let members = spirv.id(block).members();
    let offset = |index: usize| {
        decoration(members.get(index)?.decorations(), |found| match found {
            Decoration::Offset { byte_offset } => Some(*byte_offset),
            _ => None,
        })
    };
    let constant = |(index, &kind): (usize, &Id)| {
        let start = offset(index).unwrap_or(0);
        let numbers = numbers(spirv, kind);
        let alone = || name(spirv.id(variable).names()).filter(|_| types.len() == 1);
        Constant {
            name: (name(members[index].names()).or_else(alone))
                .unwrap_or_else(|| format!("member {index}")),
            offset: start,
            bytes: match numbers {
                Some((number, count)) => number.bytes() * count,
                None => offset(index + 1).unwrap_or(end).saturating_sub(start),
            },
            number: numbers.and_then(|(number, count)| (count == 1).then_some(number)),
        }
    };
    types.iter().enumerate().map(constant).collect()
}

/// The number type and component count of a scalar or vector type.
fn numbers(spirv: &Spirv, kind: Id) -> Option<(Number, u32)> {
    match *spirv.id(kind).instruction() {
        Instruction::TypeFloat { width, .. } => Some((Number::Float(width / 8), 1)),
        Instruction::TypeInt {
            width,
            signedness: 0,
            ..
        } => Some((Number::Uint(width / 8), 1)),
        Instruction::TypeInt { width, .. } => Some((Number::Sint(width / 8), 1)),
        Instruction::TypeVector {
            component_type,
            component_count,
            ..
        } => Some((numbers(spirv, component_type)?.0, component_count)),
        _ => None,
    }
}

fn workgroup(spirv: &Spirv, function: Id) -> Option<[u32; 3]> {
    let value = |id| match spirv.id(id).instruction() {
        Instruction::Constant { value, .. } => value.first().copied(),
        _ => None,
    };
    spirv
        .function(function)
        .execution_modes()
        .iter()
        .find_map(|instruction| {
            let (Instruction::ExecutionMode { mode, .. }
            | Instruction::ExecutionModeId { mode, .. }) = instruction
            else {
                return None;
            };
            match *mode {
                ExecutionMode::LocalSize {
                    x_size,
                    y_size,
                    z_size,
                } => Some([x_size, y_size, z_size]),
                ExecutionMode::LocalSizeId {
                    x_size,
                    y_size,
                    z_size,
                } => Some([value(x_size)?, value(y_size)?, value(z_size)?]),
                _ => None,
            }
        })
}

fn decoration<T>(all: &[Instruction], pick: impl Fn(&Decoration) -> Option<T>) -> Option<T> {
    all.iter().find_map(|instruction| match instruction {
        Instruction::Decorate { decoration, .. }
        | Instruction::MemberDecorate { decoration, .. } => pick(decoration),
        _ => None,
    })
}

fn name(all: &[Instruction]) -> Option<String> {
    all.iter().find_map(|instruction| match instruction {
        Instruction::Name { name, .. } | Instruction::MemberName { name, .. }
            if !name.is_empty() =>
        {
            Some(name.clone())
        }
        _ => None,
    })
}
