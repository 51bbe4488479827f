//! The arguments that a shader takes.

use vulkano::format::NumericType;
use vulkano::image::ImageUsage;
use vulkano::shader::DescriptorBindingRequirements;

use crate::error::{Error, Result};
use crate::format::Channel;
use crate::image::ImageDesc;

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
    /// The bytes of a WGSL buffer that the shader uses with no check against its size.
    pub least_bytes: u32,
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
                return Err(Error::compile(message));
            }
            ours.reads |= theirs.reads;
            ours.writes |= theirs.writes;
            ours.least_bytes = ours.least_bytes.max(theirs.least_bytes);
        }
        self.bindings.sort_by_key(|binding| binding.number);
        // The stages may declare one block, or each its own part of it.
        let mut rest = other.constants.clone();
        if other.constant_bytes > self.constant_bytes {
            std::mem::swap(&mut self.constants, &mut rest);
            self.constant_bytes = other.constant_bytes;
        }
        let before = |a: &Constant, b: &Constant| a.offset + a.bytes <= b.offset;
        rest.retain(|new| (self.constants.iter()).all(|old| before(old, new) || before(new, old)));
        self.constants.extend(rest);
        self.constants.sort_by_key(|constant| constant.offset);
        Ok(())
    }
}
