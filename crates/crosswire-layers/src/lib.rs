//! Inference layers, models and checkpoints for Crosswire.

#[allow(dead_code)]
mod blas;
mod checkpoint;
mod config;
mod error;
mod float;
pub mod host;

pub use checkpoint::{Checkpoint, Tensor};
pub use config::Config;
pub use error::{Error, Result};
pub use float::{DType, Float};
