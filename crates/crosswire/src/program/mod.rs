//! Shaders and kernels.

mod fixed;
mod inline;
mod kernel;
mod nvrtc;
mod shader;
mod twin;

pub(crate) use fixed::FixedParts;
pub use kernel::{CompiledKernel, Kernel};
pub use shader::{CompiledShader, Program, Shader};
pub use twin::{Threads, TwinFn, TwinParam};
