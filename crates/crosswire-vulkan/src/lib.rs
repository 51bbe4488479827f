//! The Vulkan side of Crosswire: devices, exportable memory and timelines, shaders and recording.
//!
//! Applications use the `crosswire` crate. This one is its implementation, is versioned with it,
//! and may change in any release. It knows nothing of graphs or CUDA contexts.
//!
//! # Contract
//!
//! Creating an object is safe, and the object frees itself. Recording and submitting are `unsafe`:
//! the caller keeps every object alive until the device has finished with it, orders conflicting
//! accesses, and never submits a wait whose signal is not submitted.
//!
//! Images stay in the `GENERAL` layout from creation on, because that is the layout CUDA expects.

mod claims;
mod compiled;
mod constants;
mod data;
mod device;
mod error;
mod footprint;
mod format;
#[cfg(feature = "glsl")]
mod glsl;
mod handle;
mod image;
mod inline;
mod instance;
mod interface;
mod memory;
mod missing;
mod module;
mod pass;
mod pipeline;
mod pool;
mod program;
mod push;
mod raster;
mod raw;
mod record;
mod reflect;
mod reflect_bindings;
mod reflect_types;
mod requirements;
mod sampler;
mod source;
mod specialize;
mod spirv;
mod stack;
mod stage;
mod submit;
mod timeline;
mod timestamps;
mod types;
mod uses;
mod vertex_input;
mod wgsl;
mod wgsl_text;
mod window;

pub use compiled::Compiled;
pub use constants::ConstantValue;
pub use data::Data;
pub use device::{Device, Queue, RawDevice};
pub use error::{Error, ErrorKind, Result};
pub use format::{Channel, Format};
pub use handle::OwnedHandle;
pub use image::{Image, ImageDesc, Shape};
pub use inline::InlineKernel;
pub use instance::{Adapter, Instance};
pub use interface::{Binding, BindingKind, Interface};
pub use memory::{ALIGNMENT, Bound, Memory, Placement, Span};
pub use module::Module;
pub use pass::{Attachment, DrawCall, Placing, Primitives, Targets};
pub use pipeline::{Compute, Descriptor, Workgroups};
pub use pool::{Pool, Pools};
pub use program::Program;
pub use push::{FlatMember, PushConstants};
pub use raster::{Blend, DrawState, PassState, Raster, Topology};
pub use raw::{RawBuffer, RawImage, RawMemory};
pub use record::{Commands, Handover, Recorder};
pub use requirements::{Requirements, requirements};
pub use sampler::{Compare, Filter, Sampler, Wrap};
pub use source::{Code, Source};
pub use stage::Stage;
pub use submit::Submission;
pub use timeline::Timeline;
pub use timestamps::{Clock, Timestamps};
pub use types::Number;
pub use vertex_input::VertexStream;
pub use window::{Showing, Window};
