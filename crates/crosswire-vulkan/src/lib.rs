//! The Vulkan side of Crosswire: devices, exportable memory and timelines, shaders and recording.
//!
//! Applications use the `crosswire` crate. This one is its implementation, is versioned with it,
//! and knows nothing of graphs or CUDA contexts.
//!
//! # Contract
//!
//! Creating an object is safe, and the object frees itself. Recording and submitting are `unsafe`:
//! the caller keeps every object alive until the device has finished with it, orders conflicting
//! accesses, and never submits a wait whose signal is not submitted.
//!
//! Images stay in the `GENERAL` layout from creation on, because that is the layout CUDA expects.

mod commands;
mod device;
mod draw;
mod error;
mod format;
#[cfg(feature = "glsl")]
mod glsl;
mod handle;
mod image;
mod inline;
mod instance;
mod interface;
mod memory;
mod pipeline;
mod raw;
mod record;
mod reflect;
mod requirements;
mod sampler;
mod source;
mod spirv;
mod timeline;
mod timestamps;

pub use commands::{Commands, Pool, Queue, Submission};
pub use device::{Device, RawDevice};
pub use draw::{Attachment, DrawCall, Primitives, Raster, RasterState, Topology, VertexStream};
pub use error::{Error, ErrorKind, Result};
pub use format::{Channel, Format};
pub use handle::OwnedHandle;
pub use image::{Image, ImageDesc, Shape};
pub use inline::InlineKernel;
pub use instance::{Adapter, Instance};
pub use interface::{Binding, BindingKind, Constant, Interface, Number};
pub use memory::{Bound, Memory, Placement, Span};
pub use pipeline::{Compute, Descriptor};
pub use raw::{RawBuffer, RawImage, RawMemory};
pub use record::{Handover, Recorder};
pub use requirements::{Requirements, requirements};
pub use sampler::{Filter, Sampler, Wrap};
pub use source::{Module, Source, Stage};
pub use timeline::Timeline;
pub use timestamps::{Clock, Timestamps};
