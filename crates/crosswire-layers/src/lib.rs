//! Inference layers, models and checkpoints for Crosswire, built on its public API alone.
//!
//! - [`Layers`] and [`Attention`] add steps to a graph, each with a host twin.
//! - [`nn`] has the same on tensors that know their shape, and convolutions that run inside a frame.
//! - [`streaming`] keeps a model's weights within budgets of GPU and host memory.
//! - [`ImageToTensor`] and [`TensorToImage`] go between pictures and tensors in Vulkan.
//! - [`Checkpoint`] and [`Config`] read a model's folder.
//! - [`Dinov2`] is a whole model, resident or streamed.
//! - [`Decoder`] is a language model, which may be larger than the GPU's memory.
#![warn(missing_debug_implementations)]
#![cfg_attr(doctest, doc = include_str!("../../../docs/layers.md"))]
#![cfg_attr(doctest, doc = include_str!("../../../docs/language-models.md"))]

// The helpers that unit tests share with tests/ name the crate as its users do.
#[cfg(test)]
extern crate self as crosswire_layers;

mod attention;
mod blas;
mod check;
mod checkpoint;
mod config;
mod decoder;
mod dinov2;
mod error;
mod file;
mod float;
mod host;
mod layers;
mod machine;
pub mod nn;
mod picture;
mod size;
pub mod streaming;
mod tensor;
mod threads;
#[cfg(test)]
mod turing;

pub use attention::{Attention, Heads, Rows};
pub use checkpoint::{Checkpoint, Tensor};
pub use config::Config;
pub use decoder::{Architecture, Decoder, DecoderOptions, Generation, Sampling, Stop, Token};
pub use dinov2::{Dinov2, Dinov2Loader, Features};
pub use error::{Error, Result};
pub use float::{DType, Float};
pub use layers::{Activation, Layers, Linear, Norm, PatchEmbedding};
pub use picture::{
    Filter, Framing, ImageToTensor, Layout, Photo, Pictures, Preprocessor, TensorToImage,
};
#[doc(hidden)]
pub use size::parse as parse_size;
pub use streaming::packing::Packing;
pub use streaming::residency::Residency;
