//! DINOv2, with its blocks resident or streamed through a ring.

mod config;
mod loader;
mod model;
mod positions;
mod weights;

pub use loader::Dinov2Loader;
pub use model::{Dinov2, Features};
