//! Layers, models and checkpoints, through the public API.

mod checkpoint;
mod dinov2;
mod each_layer;
mod host;
mod images;
mod preprocess;
mod random_dinov2;
mod reference;
mod support;
mod tensors;
