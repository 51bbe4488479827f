//! What the examples share.

#[cfg(windows)]
pub mod direct3d;

use crosswire::{ErrorKind, Gpu, Result};

/// Opens the GPU, or else says so and opens the software path. The library never does this itself.
pub fn open_gpu() -> Result<Gpu> {
    match Gpu::open() {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            eprintln!(
                "No GPU is visible to both Vulkan and CUDA: running host twins on the software path."
            );
            Gpu::software()
        }
        opened => opened,
    }
}
