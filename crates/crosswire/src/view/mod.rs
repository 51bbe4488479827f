//! What closures are given: a context, and typed views of the arguments that their step declared.

mod args;
mod bindings;
mod context;
mod cuda;
#[cfg(feature = "cudarc-0_19")]
mod cudarc;
mod cursor;
mod host;
mod vulkan;

#[cfg(feature = "cudarc-0_19")]
pub(crate) use self::cudarc::Joins;
pub(crate) use args::declare;
pub use args::{Arg, Args};
pub(crate) use bindings::{Bindings, Located};
pub use context::Context;
pub use cuda::{Cuda, CudaImage, CudaView, CudaViewMut};
pub use cursor::Cursor;
pub use host::{HostImage, HostImageMut};
pub use vulkan::{Vulkan, VulkanImage, VulkanView};

/// Without cudarc, views cannot be used on another stream, so there is nothing to join.
#[cfg(not(feature = "cudarc-0_19"))]
pub(crate) struct Joins<'a>(std::marker::PhantomData<&'a ()>);

#[cfg(not(feature = "cudarc-0_19"))]
impl Joins<'_> {
    pub fn new(_: &crosswire_cuda::Stream, _replayable: bool) -> Self {
        Self(std::marker::PhantomData)
    }

    pub fn finish(&self) -> crate::error::Result<()> {
        Ok(())
    }
}
