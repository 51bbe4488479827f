//! Runs Vulkan passes, CUDA kernels and host work as one graph on one GPU.
//!
//! Write the steps in the order you would run them, and say what each touches. The result is as if
//! they ran in that order. Semaphores, barriers, image layouts and shared memory are inferred, and
//! no wait reaches a driver before its signal has, so nothing can deadlock.
//!
//! Start with [`Gpu`], declare steps on a [`Graph`], compile it to a [`Pipeline`], and read each
//! [`Run`].
//!
//! # Features
//!
//! | Feature | Default | What it does |
//! |---|---|---|
//! | `vulkano-0_35` | yes | Shows vulkano 0.35's types in the API. Raw handles are always there. |
//! | `cudarc-0_19` | yes | The same for cudarc 0.19. |
//! | `cuda-12080` | yes | Picks cudarc's bindings. Swap it for the `cuda-NNNNN` that your other dependencies use. Any of them runs on CUDA 12 and 13. |
//! | `glsl` | no | GLSL shaders, through glslang, which needs a C++ compiler. |

#![warn(missing_debug_implementations)]

// Each of these uses only those after it, but that `exec` and `lower` do not use each other.
mod api;

mod exec;
mod lower;

mod lane;

mod trace;

mod device;

mod ir;

mod error;
mod identity;
mod locks;

/// Finding the libraries of the CUDA toolkit.
pub mod cuda {
    pub use crosswire_cuda::{Error, Library, NvrtcInfo, Version, find_library, nvrtc_info};
}

pub use bytemuck;
#[cfg(feature = "cudarc-0_19")]
pub use cudarc;
pub use half::{bf16, f16};
#[cfg(feature = "vulkano-0_35")]
pub use vulkano;

pub use api::{
    Arg, Args, BorrowedBuffer, BorrowedImage, Buffer, ByValue, CompiledKernel, CompiledShader,
    Context, CopyEnd, Count, Cuda, CudaArgs, CudaImage, CudaView, CudaViewMut, Draw, DynParam,
    Gate, Gpu, GpuBuilder, Graph, HostArg, HostImage, HostImageMut, Image, ImageRead, ImageWrite,
    Input, Inputs, Kept, Kernel, Opener, Options, Output, Param, Pass, Persistent, PersistentImage,
    Pinned, PinnedMut, Pipeline, Plan, Program, Read, Ring, Run, RunFuture, Shader, Size, Slot,
    Step, Stream, Survey, Threads, Trace, TwinFn, TwinParam, Value, Vulkan, VulkanImage,
    VulkanView, Window, Write, kind, survey, vulkan,
};
#[doc(hidden)]
pub use api::{Backlog, DirectBinding, DirectBuffer, DirectShader, Use};
pub use crosswire_vulkan::{
    Blend, Compare, ConstantValue, Filter, Format, Sampler, Topology, Wrap,
};
pub use device::MemoryUse;
pub use error::{BoxError, Error, ErrorKind, Result, StepResult};
pub use ir::{DType, Element, ImageDesc, StepId};

/// The manual's examples run as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../../../docs/images.md")]
    struct Images;
    #[doc = include_str!("../../../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../../../docs/rendering.md")]
    struct Rendering;
}

#[cfg(doctest)]
#[doc = include_str!("misuse.md")]
struct Misuse;
