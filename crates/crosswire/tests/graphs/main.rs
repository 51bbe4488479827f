//! Real graphs on real drivers. Most tests run twice: on the software path, and on an NVIDIA GPU.

#[macro_use]
mod common;

mod images;
