//! Each benchmark's work as a careful programmer writes it by hand: command buffers recorded once,
//! exported timelines, and no host wait but for a result.

mod chains;
mod classify;
mod denoise;
mod frames;
mod handoff;
mod launches;
mod square;
mod stream;
mod tiles;

pub use chains::Chains;
pub use classify::Classify;
pub use denoise::Denoiser;
pub use frames::frames;
pub use handoff::Handoff;
pub use launches::Launches;
pub use square::Square;
pub use stream::{Layers, Streaming};
pub use tiles::Tiles;
