//! Memory, images and semaphores that another API made.
//!
//! Nothing here depends on the operating system but the file descriptor variants and one
//! conversion, so tests on any system reach the Win32 and Direct3D descriptors.

pub(crate) mod d3d11;
pub(crate) mod format;
pub(crate) mod handle;
pub(crate) mod image;
pub(crate) mod memory;
pub(crate) mod semaphore;
