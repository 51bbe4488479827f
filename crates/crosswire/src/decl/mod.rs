//! What a graph is declared with: handles, sizes and arguments, all plain data.

mod arg;
mod buffer;
mod image;
mod inputs;
mod marks;
mod resource;
mod size;

pub use arg::ByValue;
pub(crate) use arg::Decl;
pub use buffer::{Buffer, Read, Ring, Write};
pub(crate) use buffer::{Extent, Flaw, Resource, resolve};
pub use image::{Image, ImageDesc, ImageRead, ImageWrite};
pub(crate) use inputs::{Bytes, Given, Held, InputDecl, InputId};
pub use inputs::{Input, Inputs, Param, Slot, Value};
pub use marks::{Gate, Kept, Output, StepId};
pub(crate) use resource::{Home, ResourceDecl};
pub use size::{Count, Size};
