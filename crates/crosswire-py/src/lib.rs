//! `crosswire._native`: the Rust API with its types erased, for the Python package to build on.
//!
//! Shapes, names and decorators are in Python. The package is this module's only caller, and
//! vouches for the addresses and streams that it passes.

#![cfg(feature = "python")]

mod args;
mod backlog;
mod capture;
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
mod offload;
mod op;
mod picture;
mod pipeline;
mod run;
mod step;
mod window;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        args::{Arg, Buffer, Image, ImageDesc},
        backlog::Backlog,
        capture::call_beside_capture,
        dlpack::{describe_capsule, make_capsule},
        fence::Fence,
        fork::{note_fork, refuse_if_forked},
        function::Call,
        gpu::{Gpu, Kernel, Program, Shader, Trace},
        graph::Graph,
        input::Input,
        interpreter::shut_out,
        memory::{Memory, Pinned, StoredImage},
        offload::{Weights, parse_size},
        op::DirectShader,
        pipeline::{Pipeline, Plan},
        run::{Kept, Output, Run},
        step::Step,
        window::Window,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
