//! The CUDA side of Crosswire: contexts, streams, kernels, and memory and semaphores
//! imported from Vulkan or Direct3D. It knows nothing of either, and needs no CUDA toolkit to build.
//!
//! # Contract
//!
//! - A missing library, symbol or device is an [`Error`], never a panic.
//! - Every call makes its [`Context`] current and leaves the caller's as it found it.
//! - Objects free themselves, in the order the driver requires, and keep alive what they depend on.
//!   They do not wait for the GPU: let queued work finish before dropping what it uses.
//! - A semaphore wait needs an [`Issued`] token, because CUDA forbids a wait ahead of its signal.
//! - [`compile`] needs NVRTC, but no driver and no GPU.
//! - What this documentation shows is stable, and holds no other crate's types. Hidden items serve
//!   Crosswire's other crates of the same version, and may change in any release.
//!
//! ```no_run
//! use crosswire_cuda::{Context, DeviceMemory, Launch, Module, Params, Stream, compile};
//!
//! # fn main() -> crosswire_cuda::Result<()> {
//! let context = Context::primary(0)?;
//! let source = "__global__ void fill(float* x, float value) { x[threadIdx.x] = value; }";
//! let compiled = compile(source, "fill", &[], context.device().compute_capability)?;
//! // SAFETY: NVRTC wrote the code.
//! let fill = unsafe { Module::load(&context, &compiled.code)? }.function(&compiled.lowered_name)?;
//!
//! let x = DeviceMemory::new(&context, 64 * size_of::<f32>())?;
//! let stream = Stream::new(&context)?;
//! let mut params = Params::new();
//! params.push(x.pointer()).push(1.5f32);
//! // SAFETY: 64 threads write the 64 elements of x, which outlives the wait below.
//! unsafe { stream.launch(&fill, &Launch::new([1, 1, 1], [64, 1, 1]), &params)? };
//! stream.synchronize()
//! # }
//! ```

#![warn(missing_debug_implementations)]

#[cfg(not(target_pointer_width = "64"))]
compile_error!("CUDA 12 and later run in 64-bit processes only");

/// The guide to Direct3D, here so that its example is compiled.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/windows.md")]
struct WindowsGuide;

mod abi;
mod capture_lock;
mod context;
mod copy;
mod device;
mod driver;
mod error;
mod event;
mod external;
mod graph;
mod kernel;
mod library;
mod memory;
#[doc(hidden)]
pub mod nvtx;
mod owned;
mod pinned;
mod platform;
mod pointer;
mod stream;
mod version;

pub use context::{Context, ContextGuard, MemoryInfo};
pub use device::{DeviceInfo, devices, driver_version};
pub use error::{Error, Result};
pub use event::Event;
pub use external::d3d11::{D3d11Mapping, D3d11Resource};
pub use external::format::{AddressMode, ChannelKind, Filter, ImageDesc, Sampler, Shape, Texel};
pub use external::handle::{BinaryHandle, KmtHandle, MemoryHandle, NtHandle, TimelineHandle};
pub use external::image::MappedImage;
pub use external::memory::ExternalMemory;
pub use external::semaphore::{BinarySemaphore, Issued, IssuedOnce, TimelineSemaphore};
pub use kernel::compile::{Compiled, compile, compile_all};
pub use kernel::launch::Launch;
pub use kernel::module::{Function, Module};
pub use kernel::nvrtc::{NvrtcInfo, nvrtc_info};
pub use kernel::params::{ParamValue, Params};
pub use library::{Library, find_library};
pub use memory::DeviceMemory;
pub use stream::Stream;
pub use version::Version;

#[doc(hidden)]
pub use {
    capture_lock::{capture_permit, without_captures},
    copy::Texels,
    graph::{GraphBuilder, GraphExec, Node, beside_captures},
    kernel::check::{ArgKind, Element, Mismatch},
    kernel::inline::Inlinable,
    kernel::module::FunctionAttributes,
    kernel::needs::Needs,
    kernel::signature::{ParamType, Parameter, ScalarType, Signature, ValueType},
    library::{library_search_path, python_package_folders},
    pinned::PinnedMemory,
    platform::Platform,
};
