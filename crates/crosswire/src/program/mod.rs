//! Shaders and kernels.

mod check;
mod inline;
mod kernel;
mod launch;
mod nvrtc;
mod shader;
mod twin;

pub use kernel::{CompiledKernel, Kernel};
pub use launch::CudaArgs;
pub use shader::{CompiledShader, Program, Shader};
pub use twin::{Threads, TwinFn, TwinParam};
