//! Images as twins see them.

use super::Cursor;
use crate::backend::Address;
use crate::decl::Image;
use crate::element::Element;

/// An image's texels for a twin to read, packed tightly: by level, then layer or slice, then row.
pub struct HostImage<'a> {
    bytes: &'a [u8],
    image: Image,
}

/// An image's texels for a twin to write, packed as for [`HostImage`].
pub struct HostImageMut<'a> {
    bytes: &'a mut [u8],
    image: Image,
}

fn packed(cursor: &mut Cursor<'_>) -> (Image, Address) {
    let (image, _, place) = cursor.image();
    let range = image.byte_range();
    (
        image,
        place.address.slice(range.start, range.end - range.start),
    )
}

impl<'a> HostImage<'a> {
    pub(crate) fn new(cursor: &mut Cursor<'a>) -> Self {
        let (image, address) = packed(cursor);
        // SAFETY: twins run only without CUDA, where shared images have a mapped copy, and the
        // cursor has the right to read it.
        let bytes = unsafe { &*address.host_slice() };
        Self { bytes, image }
    }

    /// The width, the height, and the layers or depth of the first level.
    pub fn size(&self) -> [u32; 3] {
        self.image.size()
    }

    /// The texels or their channels, as any type.
    ///
    /// # Panics
    ///
    /// If they are not a whole number of aligned `T`. The panic fails the step.
    pub fn texels<T: Element>(&self) -> &'a [T] {
        bytemuck::cast_slice(self.bytes)
    }
}

impl<'a> HostImageMut<'a> {
    pub(crate) fn new(cursor: &mut Cursor<'a>) -> Self {
        let (image, address) = packed(cursor);
        // SAFETY: as for `HostImage`, and the argument was checked to be declared written.
        let bytes = unsafe { &mut *address.host_slice() };
        Self { bytes, image }
    }

    /// The width, the height, and the layers or depth of the first level.
    pub fn size(&self) -> [u32; 3] {
        self.image.size()
    }

    /// The texels or their channels, as any type.
    ///
    /// # Panics
    ///
    /// As [`HostImage::texels`].
    pub fn texels<T: Element>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.bytes)
    }
}
