//! Layers, models and checkpoints, through the public API.

mod attention;
mod checkpoint;
mod decoder;
mod decoder_files;
mod decoder_gpu;
mod dinov2;
mod each_layer;
mod fuzz;
mod host;
mod images;
mod preprocess;
mod random_decoder;
mod random_dinov2;
mod reference;
mod support;
mod tensors;
