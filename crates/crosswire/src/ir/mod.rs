//! A graph as plain data: operations, their operands, and the resources that those name.
//!
//! Nothing here holds a driver's object or a closure, and every type is known only at run time.

mod dtype;
mod grid;
mod image;
mod op;
mod operand;
mod resource;
mod twin;

pub use dtype::{DType, Element};
pub(crate) use dtype::{assert_layout, bytes_of};
pub(crate) use grid::{Amount, Grid};
pub use image::ImageDesc;
pub(crate) use image::{CUBE_IN_CUDA, ImageRange};
pub(crate) use op::Op;
pub use op::StepId;
pub(crate) use operand::{Bytes, Extent, Flaw, Operand};
pub(crate) use resource::{InputId, InputSpec, Origin, Resource, ResourceSpec};
pub use twin::Takes;
