//! `crosswire._native`: the Rust API with its types erased, for the Python package to build on.
//!
//! Shapes, names and decorators are in Python. The package is this module's only caller, and
//! vouches for the addresses and streams that it passes.

#![cfg(feature = "python")]

mod args;
mod dlpack;
mod draw;
mod error;
mod fence;
mod fork;
mod function;
mod gpu;
mod graph;
mod input;
mod interpreter;
mod memory;
mod run;
mod step;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        args::{Arg, Buffer, Image, ImageDesc},
        dlpack::{describe_capsule, make_capsule},
        fence::Fence,
        fork::{note_fork, refuse_if_forked},
        gpu::{Gpu, Kernel, Program, Shader, Trace},
        graph::Graph,
        input::Input,
        interpreter::shut_out,
        memory::{Memory, Pinned, StoredImage},
        run::{Kept, Output, Pipeline, Plan, Run},
        step::Step,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
