//! The arguments that a shader takes.

use std::ops::Range;
use std::sync::Arc;

use vulkano::descriptor_set::layout::DescriptorType;
use vulkano::format::NumericType;
use vulkano::image::ImageUsage;
use vulkano::image::view::{ImageView, ImageViewType};

use crate::data::Data;
use crate::error::{Error, Result};
use crate::format::Channel;
use crate::image::{Image, ImageDesc};
use crate::push::PushConstants;
use crate::spirv::GROUP;
use crate::types::{Number, Type};

/// The arguments of an entry point, or of a vertex and fragment pair.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// The bindings it uses, by group and then by binding.
    pub bindings: Vec<Binding>,
    /// Its push constants.
    pub constants: PushConstants,
    /// A compute shader's workgroup size.
    pub workgroup: [u32; 3],
    /// A vertex shader's inputs: location, number type and components, by location.
    pub(crate) inputs: Vec<(u32, Number, u32)>,
    /// The locations of its outputs.
    pub(crate) outputs: Vec<Range<u32>>,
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

impl BindingKind {
    pub(crate) fn descriptor_type(self) -> DescriptorType {
        match self {
            Self::Storage => DescriptorType::StorageBuffer,
            Self::Uniform => DescriptorType::UniformBuffer,
            Self::StorageImage => DescriptorType::StorageImage,
            Self::Texture => DescriptorType::SampledImage,
            Self::SampledTexture => DescriptorType::CombinedImageSampler,
            Self::Sampler => DescriptorType::Sampler,
        }
    }
}

/// The kind of image that a binding takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ImageType {
    pub view: ImageViewType,
    pub texels: NumericType,
    pub multisampled: bool,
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
    /// Whether it is a sampler that compares depths.
    pub compares: bool,
    /// The bytes of a WGSL buffer that the shader uses with no check against its size.
    pub least_bytes: u32,
    /// A buffer's type, or its types if several variables share the binding.
    pub(crate) types: Vec<Type>,
    pub(crate) number: u32,
    pub(crate) image: Option<ImageType>,
    /// A storage image's format, if the shader names one.
    pub(crate) format: Option<vulkano::format::Format>,
    /// The numbers of the textures that are read through a sampler.
    pub(crate) textures: Vec<u32>,
}

impl Binding {
    /// Its group, and its binding in that group.
    pub fn location(&self) -> (u32, u32) {
        (self.number / GROUP, self.number % GROUP)
    }

    /// Whether one argument can serve both this and `other`.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let formats = self.format.zip(other.format);
        (self.kind, self.image) == (other.kind, other.image)
            && formats.is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// Adds the uses of another variable or stage on the same binding.
    pub(crate) fn add_uses(&mut self, other: &Self) {
        self.reads |= other.reads;
        self.writes |= other.writes;
        self.compares |= other.compares;
        self.least_bytes = self.least_bytes.max(other.least_bytes);
        self.types.extend_from_slice(&other.types);
        self.format = self.format.or(other.format);
        self.textures.extend_from_slice(&other.textures);
    }

    /// Says why a buffer of `element`s, `bytes` long, may not be what the shader takes it for.
    pub fn doubt(&self, element: Data, bytes: u64) -> Option<String> {
        let doubts = (self.types.iter()).map(|wanted| element.doubt_as_buffer(bytes, wanted));
        doubts.collect::<Option<Vec<_>>>()?.pop()
    }

    /// Each type of number that a buffer holds.
    pub fn numbers(&self) -> Vec<Number> {
        self.types.iter().flat_map(Type::numbers).collect()
    }

    /// Whether this is a sampler that the shader reads `texture` through.
    pub fn samples(&self, texture: &Self) -> bool {
        self.textures.contains(&texture.number)
    }

    /// The view through which the shader reads some levels of an image that it does not refuse.
    pub fn view_of(&self, image: &Image, levels: Range<u32>) -> Result<Arc<ImageView>> {
        match self.image {
            Some(takes) => image.view_as(takes.view, levels, None),
            None => image.view(levels),
        }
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
        let takes = self.image?;
        let view = desc.view_type_for(takes.view);
        if takes.view != view {
            let is_cube = matches!(takes.view, ImageViewType::Cube | ImageViewType::CubeArray);
            let help = if is_cube && !desc.cube {
                "\nhelp: make it with `ImageDesc::cube`"
            } else {
                ""
            };
            Some(format!(
                "it takes a {:?} image, but this one is {view:?}{help}",
                takes.view
            ))
        } else if let Some(wanted) = self.format.filter(|&f| f != format.vulkano()) {
            Some(format!(
                "it takes format {wanted:?}, but the image is {format:?}"
            ))
        } else if takes.texels != number {
            Some(format!(
                "it takes {:?} texels, but the image is {format:?}",
                takes.texels
            ))
        } else if takes.multisampled && desc.samples == 1 {
            Some("it takes a multisampled image, but this one has one sample".into())
        } else if !takes.multisampled && desc.samples > 1 {
            Some(
                "the image is multisampled\nhelp: `resolve` it in its pass, and take the result"
                    .into(),
            )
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
            if !ours.agrees_with(theirs) {
                let message = format!("the two stages disagree on the type of `{}`", ours.name);
                return Err(Error::compile(message));
            }
            ours.add_uses(theirs);
        }
        self.bindings.sort_by_key(|binding| binding.number);
        self.constants = self.constants.merged(&other.constants);
        Ok(())
    }
}
