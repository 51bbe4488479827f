//! How the application fills, reads and lends its buffers and images.

use std::sync::Arc;

use crosswire::{BorrowedBuffer, BorrowedImage, Result};
use vulkano::buffer::{BufferUsage, Subbuffer};
use vulkano::command_buffer::{CopyBufferInfo, CopyBufferToImageInfo, CopyImageToBufferInfo};
use vulkano::format::Format;
use vulkano::image::{Image, ImageCreateInfo, ImageLayout, ImageUsage};

use super::application::{Application, Memory, transition};
use crate::common::stirred;
use crate::images::surfaces::{TEXELS, words};

pub const COPIES: BufferUsage = BufferUsage::TRANSFER_SRC.union(BufferUsage::TRANSFER_DST);
pub const STORAGE: BufferUsage = COPIES.union(BufferUsage::STORAGE_BUFFER);
/// The layout that the application keeps its images in.
pub const RESTING: ImageLayout = ImageLayout::ShaderReadOnlyOptimal;

/// An image like [`words`], with these uses beside copying and sampling.
pub fn image_info(usage: ImageUsage) -> ImageCreateInfo {
    ImageCreateInfo {
        format: Format::R32_UINT,
        extent: words().size(),
        usage: usage | ImageUsage::TRANSFER_SRC | ImageUsage::TRANSFER_DST | ImageUsage::SAMPLED,
        ..Default::default()
    }
}

/// Each call waits for its own commands.
impl Application {
    pub fn mapped(&self, first: u32) -> Subbuffer<[u32]> {
        let (buffer, _) = self.buffer(TEXELS, STORAGE, Memory::Mapped);
        buffer
            .write()
            .unwrap()
            .copy_from_slice(&stirred(TEXELS, first, []));
        buffer
    }

    pub fn copy(&self, after: &[(u64, u64)], from: &Subbuffer<[u32]>, to: &Subbuffer<[u32]>) {
        let copy = CopyBufferInfo::buffers(from.clone(), to.clone());
        // SAFETY: `after` covers the runs that use the buffers.
        unsafe { self.submit(after, |commands| _ = commands.copy_buffer(&copy).unwrap()) }
    }

    pub fn read(&self, after: &[(u64, u64)], buffer: &Subbuffer<[u32]>) -> Vec<u32> {
        let result = self.mapped(0);
        self.copy(after, buffer, &result);
        result.read().unwrap().to_vec()
    }

    pub fn paint(&self, image: &Arc<Image>, first: u32) {
        let copy = CopyBufferToImageInfo::buffer_image(self.mapped(first), image.clone());
        let (undefined, copying) = (ImageLayout::Undefined, copy.dst_image_layout);
        // SAFETY: no run has the image yet.
        unsafe {
            self.submit(&[], |commands| {
                commands
                    .pipeline_barrier(&transition(image, undefined, copying))
                    .unwrap();
                commands.copy_buffer_to_image(&copy).unwrap();
                commands
                    .pipeline_barrier(&transition(image, copying, RESTING))
                    .unwrap();
            });
        }
    }

    /// Under validation, this also checks that the image came back in its layout.
    pub fn read_image(&self, after: &[(u64, u64)], image: &Arc<Image>) -> Vec<u32> {
        let result = self.mapped(0);
        let copy = CopyImageToBufferInfo::image_buffer(image.clone(), result.clone());
        let copying = copy.src_image_layout;
        // SAFETY: `after` covers the runs that use the image.
        unsafe {
            self.submit(after, |commands| {
                commands
                    .pipeline_barrier(&transition(image, RESTING, copying))
                    .unwrap();
                commands.copy_image_to_buffer(&copy).unwrap();
                commands
                    .pipeline_barrier(&transition(image, copying, RESTING))
                    .unwrap();
            });
        }
        result.read().unwrap().to_vec()
    }

    pub fn lend(&self, buffer: &Subbuffer<[u32]>) -> Result<BorrowedBuffer> {
        // SAFETY: each test wraps a buffer once, and uses it only between runs.
        unsafe { self.gpu.wrap_buffer("theirs", buffer) }
    }

    pub fn lend_image(&self, image: &Arc<Image>) -> Result<BorrowedImage> {
        // SAFETY: as for `lend`, and an image is painted before a run is given it.
        unsafe { self.gpu.wrap_image("theirs", image, RESTING) }
    }

    /// Fails if the validation layer has reported anything.
    pub fn check(&self) -> Result<()> {
        self.gpu.persistent::<u32>("probe", 1)?.read(..).map(drop)
    }
}
