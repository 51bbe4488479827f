//! Images that Vulkan owns and CUDA maps.

use std::sync::Arc;

use crosswire_vulkan::{Handover, Image, ImageDesc, Placement, Queue, Sampler};

use super::Backend;
use super::Place;
use super::heap::Charge;
use super::imports::Imported;
use crate::error::{Error, Lift, Result, ensure};

pub(super) const UNKNOWN_MEMORY: &str = "its memory is not known, so CUDA cannot map it\n\
    help: bind it through vulkano, or describe it with `RawMemory`";

/// An image, with CUDA's mapping of it if it has one.
pub(crate) struct SharedImage {
    pub cuda: Option<crosswire_cuda::MappedImage>,
    _import: Option<Arc<Imported>>,
    pub vulkan: Image,
    /// For an application's image, the `VkImageLayout` that it comes in and goes back in.
    pub layout: Option<i32>,
    _charge: Option<Charge>,
}

impl SharedImage {
    pub(super) fn new(vulkan: Image, layout: Option<i32>, charge: Option<Charge>) -> Self {
        Self {
            cuda: None,
            _import: None,
            vulkan,
            layout,
            _charge: charge,
        }
    }

    pub fn mapped(&self) -> Result<&crosswire_cuda::MappedImage> {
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
}

impl Backend {
    /// Makes a zeroed image. A `shared` one starts out as CUDA's, as it is between any two batches.
    pub fn allocate_image(&self, desc: ImageDesc, shared: bool) -> Result<Place> {
        let vulkan = Image::new(&self.device, desc, shared).lift()?;
        let bytes = vulkan
            .memory()
            .map_or(0, |bound| bound.memory.allocation_size());
        let image = SharedImage::new(
            vulkan,
            None,
            Some(self.heap(Placement::Device).charge(bytes)),
        );
        let mut place = Place {
            image: Some(image),
            ..Place::default()
        };
        match shared {
            true => self.share_image(&mut place)?,
            false => {
                place.not_in_cuda = Some(Error::invalid(
                    "it has a depth format, which CUDA cannot map",
                ))
            }
        }
        let image = &place.shared_image().vulkan;
        // SAFETY: the image is new, and is leaked below if the commands may still be pending.
        let initialised = unsafe {
            self.device.run_now(Queue::Main, self.timeout, |recorder| {
                recorder.initialise(image);
                if shared && !self.is_software() {
                    recorder.hand_over(&[Handover::Image(image, 0..desc.levels)], true);
                }
            })
        };
        place.unless_pending(initialised.lift())
    }

    /// Lets CUDA reach a place's image.
    ///
    /// An optimally tiled image has no layout that the host knows, so twins get a packed copy,
    /// which each handover brings up to date.
    pub(super) fn share_image(&self, place: &mut Place) -> Result<()> {
        let Some(image) = &mut place.image else {
            return Ok(());
        };
        let desc = *image.vulkan.desc();
        ensure!(
            !desc.format.is_depth(),
            "CUDA cannot map a depth image\nhelp: write depth to an R32Float image as well"
        );
        let Some(cuda) = &self.cuda else {
            let copy = self.allocate_zeroed(desc.level_offset(desc.levels), Placement::Device)?;
            (place.address, place.owner) = (copy.address, copy.owner);
            return Ok(());
        };
        let memory = image
            .vulkan
            .memory()
            .ok_or_else(|| Error::invalid(UNKNOWN_MEMORY))?;
        let imported = self.import_once(cuda, &memory.memory)?;
        image.cuda = Some(cuda.map_image(&imported.cuda, memory.offset, &image.vulkan)?);
        image._import = Some(imported);
        Ok(())
    }
}
