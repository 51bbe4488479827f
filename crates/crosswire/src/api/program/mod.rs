//! Shaders and kernels.

mod direct;
mod kernel;
mod shader;
mod twin;

pub use direct::{DirectBinding, DirectBuffer, DirectShader};
pub use kernel::{CompiledKernel, Kernel};
pub use shader::{CompiledShader, Program, Shader};
pub use twin::{Threads, TwinFn, TwinParam};
