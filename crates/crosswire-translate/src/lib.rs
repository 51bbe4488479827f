//! Translates WGSL compute shaders, as naga's IR, to CUDA C that NVRTC compiles with no header.
//!
//! [`translate`] calls no compiler and no driver. It gives a [`Translation`], or a [`Refusal`] that
//! says why the shader stays in Vulkan. A translation that is launched as [`Translation`] describes
//! touches only its bindings, and cannot hang on a barrier.
//!
//! ```
//! use crosswire_translate::{Bounds, Request, translate};
//! use naga::valid::{Capabilities, ValidationFlags, Validator};
//!
//! let module = naga::front::wgsl::parse_str(
//!     "@group(0) @binding(0) var<storage, read_write> x: array<f32>;
//!      @compute @workgroup_size(64)
//!      fn double(@builtin(global_invocation_id) id: vec3u) { x[id.x] *= 2.0; }",
//! )?;
//! let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
//! let translation = translate(&Request {
//!     module: &module,
//!     info: &info,
//!     entry_point: "double",
//!     bounds: Bounds::Skip,
//!     images: &[],
//!     samplers: &[],
//!     written_bindings_overlap: false,
//! })?;
//! assert_eq!((&*translation.kernel, translation.block), ("wgsl_double", [64, 1, 1]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod analysis;
mod emit;
mod refusal;
mod request;
mod translation;

pub use refusal::Refusal;
pub use request::{Binding, Bounds, Channel, Filter, Format, Image, Request, Sampler, Shape, Wrap};
pub use translation::{BUFFER_ALIGNMENT, MOST_WORKGROUPS, Parameter, Translation};

/// Translates one entry point. The work is in proportion to its length with all calls inlined, which
/// is limited, as is the depth of the stack.
pub fn translate(request: &Request<'_>) -> Result<Translation, Refusal> {
    emit::kernel(&analysis::Shader::check(request)?)
}
