//! The public types. Every method of `Gpu`, `Graph`, `Pipeline` and `Run` is in this module.

mod debug;
mod gpu;
mod graph;
mod handles;
mod macros;
mod memory;
mod program;
mod run;
mod view;
pub mod vulkan;
mod window;

pub use gpu::{Gpu, GpuBuilder, Survey, Trace, survey};
pub use graph::{CopyEnd, Draw, Graph, Options, Pass, Step, Use, kind};
pub use handles::{
    Buffer, ByValue, Count, DynParam, Gate, Image, ImageRead, ImageWrite, Input, Inputs, Kept,
    Output, Param, Read, Ring, Size, Slot, Value, Write,
};
pub use memory::{BorrowedBuffer, BorrowedImage, Persistent, PersistentImage, Pinned, PinnedMut};
pub use program::{
    CompiledKernel, CompiledShader, DirectBinding, DirectBuffer, DirectShader, Kernel, Program,
    Shader, Threads, TwinFn, TwinParam,
};
pub use run::{Backlog, Opener, Pipeline, Plan, Run, RunFuture, Stream};
pub use view::{
    Arg, Args, Context, Cuda, CudaArgs, CudaImage, CudaView, CudaViewMut, HostArg, HostImage,
    HostImageMut, Vulkan, VulkanImage, VulkanView,
};
pub use window::Window;
