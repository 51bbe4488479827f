//! Images: Vulkan's, which CUDA may map, or without Vulkan CUDA's own.

use std::sync::Arc;

use crosswire_cuda::{MappedImage, Texels};
use crosswire_vulkan::{Channel, Image, Placement, Queue, Sampler};
use vulkano::image::{ImageCreateFlags, ImageUsage};

use super::cuda::describe_image;
use super::heap::Charge;
use super::imports::Imported;
use super::{Backing, Device};
use crate::error::{Error, Lift, Result};
use crate::ir::{CUBE_IN_CUDA, ImageDesc};

pub(super) const UNKNOWN_MEMORY: &str = "its memory is not known, so CUDA cannot map it\n\
    help: bind it through vulkano, or describe it with `RawMemory`";

/// An image, as each API that can reach it knows it.
pub(crate) struct SharedImage {
    pub desc: ImageDesc,
    pub cuda: Option<MappedImage>,
    _import: Option<Arc<Imported>>,
    vulkan: Option<Image>,
    /// For an application's image, the `VkImageLayout` that it comes in and goes back in.
    pub layout: Option<i32>,
    _charge: Option<Charge>,
}

impl SharedImage {
    pub(super) fn in_vulkan_only(
        vulkan: Image,
        layout: Option<i32>,
        charge: Option<Charge>,
    ) -> Self {
        Self {
            desc: ImageDesc(*vulkan.desc()),
            cuda: None,
            _import: None,
            vulkan: Some(vulkan),
            layout,
            _charge: charge,
        }
    }

    pub fn in_vulkan(&self) -> bool {
        self.vulkan.is_some()
    }

    pub fn vulkan(&self) -> &Image {
        self.vulkan
            .as_ref()
            .expect("where there is Vulkan, it has every image")
    }

    pub fn mapped(&self) -> Result<&MappedImage> {
        self.cuda
            .as_ref()
            .ok_or_else(|| Error::invalid("CUDA has not mapped the image"))
    }

    /// What a kernel takes: a texture object if there is a sampler, or else a level's surface.
    pub fn cuda_handle(&self, level: u32, sampler: Option<Sampler>) -> Result<u64> {
        match sampler {
            Some(sampler) => super::cuda::texture(self.mapped()?, sampler),
            None => self.mapped()?.surface(level).lift(),
        }
    }

    /// A level's size as CUDA's copies count it: the bytes in a row, the rows, and the slices.
    pub fn copy_size(&self, level: u32) -> [u64; 3] {
        let [width, height, slices] = self.desc.0.size(level).map(u64::from);
        [
            width * u64::from(self.desc.format().bytes()),
            height,
            slices,
        ]
    }
}

fn check_fit_for_cuda(desc: &ImageDesc) -> Result<()> {
    desc.unfit_for_cuda().map_or(Ok(()), refuse_for_cuda)
}

fn refuse_for_cuda((why, help): (&str, &str)) -> Result<()> {
    Err(Error::invalid(format!(
        "it {why}, so CUDA cannot map it\nhelp: {help}"
    )))
}

impl Device {
    /// Refuses an image that the device cannot make.
    pub fn check_image(&self, desc: &ImageDesc) -> Result<()> {
        if let Some(vulkan) = &self.vulkan {
            return desc.0.check(&vulkan.device).lift();
        }
        if desc.format().is_depth() {
            self.need_vulkan("a depth format")?;
        }
        if desc.sample_count() != 1 {
            self.need_vulkan("a multisampled image")?;
        }
        // Every GPU since Turing has these limits on mipmapped arrays.
        desc.0.check_within(32_768, 16_384, 2048).lift()?;
        self.check_allocation(desc.bytes())
    }

    /// What shaders may do with an image of this kind that the device has made.
    pub fn image_usage(&self, desc: &ImageDesc) -> ImageUsage {
        match (&self.vulkan, Channel::of(desc.format())) {
            (Some(vulkan), _) => desc.0.usage(&vulkan.device),
            (None, Channel::Srgb) => ImageUsage::SAMPLED,
            (None, _) => ImageUsage::SAMPLED | ImageUsage::STORAGE,
        }
    }

    /// Makes an image, which [`Device::set_up_images`] has to ready. CUDA can reach a `shared` one.
    pub fn allocate_image(&self, desc: ImageDesc, shared: bool) -> Result<Backing> {
        self.check_image(&desc)?;
        let (heap, mut backing) = (self.heap(Placement::Device), Backing::default());
        let Some(vulkan) = &self.vulkan else {
            let image = MappedImage::allocate(&self.cuda().context, &describe_image(&desc.0)?);
            backing.image = Some(SharedImage {
                desc,
                cuda: Some(image.lift()?),
                _import: None,
                vulkan: None,
                layout: None,
                _charge: Some(heap.charge(desc.bytes())),
            });
            return Ok(backing);
        };
        let image = Image::new(&vulkan.device, desc.0, shared).lift()?;
        let bytes = (image.memory()).map_or(0, |bound| bound.memory.allocation_size());
        backing.image = Some(SharedImage::in_vulkan_only(
            image,
            None,
            Some(heap.charge(bytes)),
        ));
        if shared {
            self.share_image(&mut backing)?;
        } else {
            backing.not_in_cuda = check_fit_for_cuda(&desc).err();
        }
        Ok(backing)
    }

    /// Makes an image that every API can use if its format allows, and waits until it is zeroed.
    pub fn allocate_zeroed_image(&self, desc: ImageDesc) -> Result<Backing> {
        let backing = self.allocate_image(desc, desc.unfit_for_cuda().is_none())?;
        let zeroed = match &self.vulkan {
            // SAFETY: the image is new, and is leaked below if the commands may still be pending.
            Some(vulkan) => unsafe {
                let record = |recorder: &mut crosswire_vulkan::Recorder<'_>| {
                    self.record_set_up(recorder, &backing)
                };
                vulkan
                    .device
                    .run_now(Queue::Main, self.timeout, record)
                    .lift()
            },
            None => self.zero_in_cuda(backing.shared_image()),
        };
        backing.unless_pending(zeroed)
    }

    fn zero_in_cuda(&self, image: &SharedImage) -> Result<()> {
        let zeroes = self.allocate_zeroed(image.desc.0.level_offset(1), Placement::Device)?;
        let (mapped, from) = (image.mapped()?, Texels::Packed(zeroes.address.cuda));
        let copied = self.run_now_in_cuda(|stream| {
            (0..image.desc.level_count()).try_for_each(|level| {
                // SAFETY: no level is larger than the zeroes, and both are leaked if still in use.
                unsafe {
                    stream.copy_texels(Texels::Level(mapped, level), from, image.copy_size(level))
                }
            })
        });
        zeroes.unless_pending(copied).map(drop)
    }

    /// Lets CUDA reach a Vulkan image.
    ///
    /// An optimally tiled image has no layout that the host knows, so twins get a packed copy,
    /// which each handover brings up to date.
    pub(super) fn share_image(&self, backing: &mut Backing) -> Result<()> {
        let Some(image) = &mut backing.image else {
            return Ok(());
        };
        check_fit_for_cuda(&image.desc)?;
        // An application's cube map is described as layers, which CUDA misreads if it has mip levels.
        let flags = image.vulkan().vulkano().flags();
        if flags.intersects(ImageCreateFlags::CUBE_COMPATIBLE) && image.desc.level_count() > 1 {
            return refuse_for_cuda(CUBE_IN_CUDA);
        }
        let Some(cuda) = &self.cuda else {
            let copy = self.allocate_zeroed(image.desc.bytes(), Placement::Device)?;
            (backing.address, backing.owner) = (copy.address, copy.owner);
            return Ok(());
        };
        let memory = (image.vulkan().memory()).ok_or_else(|| Error::invalid(UNKNOWN_MEMORY))?;
        let imported = self.import_once(cuda, &memory.memory)?;
        let mut mapping = describe_image(&image.desc.0)?;
        let usage = image.vulkan().vulkano().usage();
        mapping.offset = memory.offset;
        mapping.color_attachment = usage.intersects(ImageUsage::COLOR_ATTACHMENT);
        image.cuda = Some(imported.cuda.map_image(&mapping).lift()?);
        image._import = Some(imported);
        Ok(())
    }
}
