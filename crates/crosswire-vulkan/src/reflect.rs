//! What a shader's SPIR-V says about the arguments it takes.

use vulkano::descriptor_set::layout::DescriptorType;
use vulkano::format::NumericType;
use vulkano::image::ImageUsage;
use vulkano::shader::spirv::{Decoration, ExecutionMode, Id, Instruction, Spirv, StorageClass};
use vulkano::shader::{DescriptorBindingRequirements, EntryPointInfo};

use crate::error::Result;
use crate::format::Channel;
use crate::image::ImageDesc;
use crate::source::{GROUP, compile_error};

/// The arguments of an entry point, or of a vertex and fragment pair.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// The bindings it uses, by group and then by binding.
    pub bindings: Vec<Binding>,
    /// The members of its push constants.
    pub constants: Vec<Constant>,
    /// The size of its push constants.
    pub constant_bytes: u32,
    /// A compute shader's workgroup size.
    pub workgroup: [u32; 3],
    /// A vertex shader's inputs: location, number type and components, by location.
    pub(crate) inputs: Vec<(u32, Number, u32)>,
}

/// What a binding takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindingKind {
    /// A storage buffer.
    Storage,
    /// A uniform buffer.
    Uniform,
    /// One mip level of an image, read or written texel by texel.
    StorageImage,
    /// An image that is loaded from or sampled.
    Texture,
    /// An image together with its sampler.
    SampledTexture,
    /// A sampler.
    Sampler,
}

/// One binding that a shader uses.
#[derive(Clone, Debug)]
pub struct Binding {
    /// Its variable's name, or else its number.
    pub name: String,
    /// What it takes.
    pub kind: BindingKind,
    /// Whether the shader reads it.
    pub reads: bool,
    /// Whether the shader writes it.
    pub writes: bool,
    pub(crate) number: u32,
    pub(crate) needs: DescriptorBindingRequirements,
}

/// A type of number, with its size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// Floating point.
    Float(u32),
    /// Signed integer.
    Sint(u32),
    /// Unsigned integer.
    Uint(u32),
}

/// One member of a shader's push constants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constant {
    /// The member's name, or else its position.
    pub name: String,
    /// Where it starts.
    pub offset: u32,
    /// Its size. For a matrix, array or struct, this runs up to the next member.
    pub bytes: u32,
    /// Its type, if it is a single number.
    pub number: Option<Number>,
}

impl Number {
    pub(crate) fn bytes(self) -> u32 {
        let (Self::Float(bytes) | Self::Sint(bytes) | Self::Uint(bytes)) = self;
        bytes
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let letter = match self {
            Self::Float(_) => 'f',
            Self::Sint(_) => 'i',
            Self::Uint(_) => 'u',
        };
        write!(f, "{letter}{}", self.bytes() * 8)
    }
}

impl Binding {
    /// Whether this is a sampler that the shader reads `texture` through.
    pub fn samples(&self, texture: &Self) -> bool {
        (self.needs.descriptors.values())
            .flat_map(|sampler| &sampler.sampler_with_images)
            .any(|image| image.binding == texture.number)
    }

    /// Says why `levels` mip levels of such an image cannot go to this binding, if they cannot.
    pub fn refuses(&self, desc: &ImageDesc, usage: ImageUsage, levels: u32) -> Option<String> {
        let (format, storage) = (desc.format, self.kind == BindingKind::StorageImage);
        let number = match Channel::of(format) {
            Channel::Uint => NumericType::Uint,
            Channel::Sint => NumericType::Int,
            _ => NumericType::Float,
        };
        let needed = if storage {
            ImageUsage::STORAGE
        } else {
            ImageUsage::SAMPLED
        };
        let view = desc.shape.view_type();
        if let Some(wanted) = self.needs.image_view_type.filter(|&wanted| wanted != view) {
            Some(format!(
                "it takes a {wanted:?} image, but this one is {view:?}"
            ))
        } else if let Some(wanted) = self.needs.image_format.filter(|&f| f != format.vulkano()) {
            Some(format!(
                "it takes format {wanted:?}, but the image is {format:?}"
            ))
        } else if let Some(wanted) = self.needs.image_scalar_type.filter(|&n| n != number) {
            Some(format!(
                "it takes {wanted:?} texels, but the image is {format:?}"
            ))
        } else if self.needs.image_multisampled {
            Some("it takes a multisampled image, which graphs do not have".into())
        } else if !usage.intersects(needed) {
            Some(format!(
                "it needs usage {needed:?}, which this {format:?} image does not have"
            ))
        } else if storage && levels != 1 {
            Some("it takes one mip level\nhelp: pick one with `level`".into())
        } else {
            None
        }
    }
}

impl Interface {
    /// Adds a later stage's arguments.
    pub(crate) fn merge(&mut self, other: &Self) -> Result<()> {
        for theirs in &other.bindings {
            let Some(ours) = self
                .bindings
                .iter_mut()
                .find(|ours| ours.number == theirs.number)
            else {
                self.bindings.push(theirs.clone());
                continue;
            };
            if ours.kind != theirs.kind || ours.needs.merge(&theirs.needs).is_err() {
                let message = format!("the two stages disagree on the type of `{}`", ours.name);
                return Err(compile_error(message));
            }
            ours.reads |= theirs.reads;
            ours.writes |= theirs.writes;
        }
        self.bindings.sort_by_key(|binding| binding.number);
        if other.constant_bytes > self.constant_bytes {
            (self.constants, self.constant_bytes) = (other.constants.clone(), other.constant_bytes);
        }
        Ok(())
    }
}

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
    let name = (spirv.global_variables().iter())
        .filter_map(|variable| variable.result_id().map(|id| spirv.id(id)))
        .filter(|variable| decoration(variable.decorations(), is_bound_here).is_some())
        .find_map(|variable| name(variable.names()))
        .unwrap_or_else(|| format!("group {}, binding {}", number / GROUP, number % GROUP));
    let kind = match (needs.descriptor_types.first(), needs.descriptor_count) {
        (Some(DescriptorType::StorageBuffer), Some(1)) => BindingKind::Storage,
        (Some(DescriptorType::UniformBuffer), Some(1)) => BindingKind::Uniform,
        (Some(DescriptorType::StorageImage), Some(1)) => BindingKind::StorageImage,
        (Some(DescriptorType::SampledImage), Some(1)) => BindingKind::Texture,
        (Some(DescriptorType::CombinedImageSampler), Some(1)) => BindingKind::SampledTexture,
        (Some(DescriptorType::Sampler), Some(1)) => BindingKind::Sampler,
        _ => {
            return Err(compile_error(format!(
                "binding `{name}` is not a single buffer, image or sampler\n\
                 help: record such shaders yourself, in a `vulkan` step"
            )));
        }
    };
    if needs.descriptors.values().any(|one| one.sampler_compare) {
        return Err(compile_error(format!(
            "binding `{name}` is a comparison sampler\nhelp: load the depth and compare it in the shader"
        )));
    }
    Ok(Binding {
        name,
        kind,
        reads: needs
            .descriptors
            .values()
            .any(|one| !one.memory_read.is_empty()),
        writes: needs
            .descriptors
            .values()
            .any(|one| !one.memory_write.is_empty()),
        number,
        needs: needs.clone(),
    })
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
