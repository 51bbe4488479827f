//! Layers, models and checkpoints, through the public API.

mod checkpoint;
mod host;
mod tensors;
