//! Direct3D 11's register and map calls, for resources that were not created as shared.

use std::ffi::c_void;

use super::image::create_surface;
use crate::driver::{self, output};
use crate::error::{ensure, log_teardown};
use crate::owned::Owned;
use crate::{Context, Event, Result, Stream, Texel};

/// An `ID3D11Resource` registered with CUDA. Registering is slow: do it once, and map each frame.
#[derive(Debug)]
pub struct D3d11Resource {
    // In the order of their teardown.
    /// Surfaces of earlier mappings, each with an event that follows their last use.
    retired: Vec<(Option<Event>, Vec<Owned>)>,
    resource: Owned,
}

impl D3d11Resource {
    /// Registers a texture for use as a surface, given the format and sample count from its
    /// description. What CUDA cannot share is refused, with an alternative.
    ///
    /// # Safety
    /// `texture` is a live `ID3D11Resource` on the context's GPU that outlives the result.
    pub unsafe fn register_texture(
        context: &Context,
        texture: *mut c_void,
        dxgi_format: u32,
        samples: u32,
    ) -> Result<Self> {
        const SURFACE_LDST: u32 = 4;
        Texel::from_dxgi(dxgi_format)?;
        ensure!(
            samples == 1,
            "CUDA cannot share a texture with {samples} samples\n\
             help: resolve it into a texture with one sample"
        );
        // SAFETY: the caller vouches for the texture.
        unsafe { Self::register(context, texture, SURFACE_LDST) }
    }

    /// Registers a buffer.
    ///
    /// # Safety
    /// `buffer` is a live `ID3D11Buffer` on the context's GPU that outlives the result.
    pub unsafe fn register_buffer(context: &Context, buffer: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the buffer.
        unsafe { Self::register(context, buffer, 0) }
    }

    /// # Safety
    /// As for the two above.
    unsafe fn register(context: &Context, d3d: *mut c_void, flags: u32) -> Result<Self> {
        ensure!(!d3d.is_null(), "the Direct3D resource is null");
        // SAFETY: the caller vouches for the resource; unregistering undoes the registration.
        let resource = unsafe {
            Owned::new(context, driver::cuGraphicsUnregisterResource, |out| {
                driver::cuGraphicsD3D11RegisterResource(out, d3d, flags)
            })?
        };
        Ok(D3d11Resource {
            retired: Vec::new(),
            resource,
        })
    }

    /// Lends the resource to `stream`, whose later work follows Direct3D's earlier work.
    ///
    /// # Safety
    /// Direct3D does not use the resource while it is mapped, and no other thread uses the
    /// device's immediate context during this call or the unmapping.
    pub unsafe fn map<'a>(&'a mut self, stream: &'a Stream) -> Result<D3d11Mapping<'a>> {
        let _current = stream
            .context()
            .enter_with(&self.resource.context, "resource")?;
        self.retired.retain(|(last_use, _)| {
            !last_use
                .as_ref()
                .is_some_and(|event| event.is_done().unwrap_or(false))
        });
        // SAFETY: the caller keeps Direct3D away. If a mapping was leaked, the driver refuses this one.
        unsafe { driver::cuGraphicsMapResources(1, &self.resource.handle, stream.handle)? };
        Ok(D3d11Mapping {
            owner: self,
            stream,
            surfaces: Vec::new(),
            mapped: true,
        })
    }
}

/// A mapped [`D3d11Resource`]. Its addresses and surfaces may differ from one mapping to the next.
#[derive(Debug)]
pub struct D3d11Mapping<'a> {
    owner: &'a mut D3d11Resource,
    stream: &'a Stream,
    surfaces: Vec<Owned>,
    mapped: bool,
}

impl D3d11Mapping<'_> {
    /// Creates a `cudaSurfaceObject_t` for one layer and mip level of a texture, for work that is
    /// queued on the mapping's stream before the unmapping.
    pub fn surface(&mut self, layer: u32, level: u32) -> Result<u64> {
        let (context, resource) = (self.stream.context(), self.owner.resource.handle);
        let _current = context.enter()?;
        // SAFETY: the resource is mapped, and the driver checks the layer and the level.
        let surface = unsafe {
            let array = output(|out| {
                driver::cuGraphicsSubResourceGetMappedArray(out, resource, layer, level)
            })?;
            create_surface(context, array)?
        };
        let handle = surface.handle;
        self.surfaces.push(surface);
        Ok(handle)
    }

    /// A buffer's device address and its size in bytes.
    pub fn buffer(&self) -> Result<(u64, u64)> {
        let _current = self.stream.context().enter()?;
        let (resource, mut pointer, mut size) = (self.owner.resource.handle, 0, 0);
        // SAFETY: the resource is mapped, and the call writes two integers.
        unsafe {
            driver::cuGraphicsResourceGetMappedPointer_v2(&mut pointer, &mut size, resource)?
        };
        Ok((pointer, size))
    }

    /// Returns the resource to Direct3D, whose later work follows the stream's earlier work.
    /// Dropping does the same, but can only log a failure.
    pub fn unmap(mut self) -> Result<()> {
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        if !self.mapped {
            return Ok(());
        }
        let (stream, context) = (self.stream, self.stream.context());
        let _current = context.enter()?;
        self.mapped = false;
        if !self.surfaces.is_empty() {
            // Queued kernels still need them. Without an event they last as long as the resource.
            let last_use = Event::new(context)
                .ok()
                .filter(|event| stream.record(event).is_ok());
            self.owner
                .retired
                .push((last_use, std::mem::take(&mut self.surfaces)));
        }
        // SAFETY: `map` mapped it, and this runs once.
        unsafe { driver::cuGraphicsUnmapResources(1, &self.owner.resource.handle, stream.handle) }
    }
}

impl Drop for D3d11Mapping<'_> {
    fn drop(&mut self) {
        log_teardown(self.finish());
    }
}
