//! Between pictures and tensors.

mod format;
mod framing;
mod photo;
mod preprocessor;
mod source;
mod to_image;
mod to_tensor;

pub use format::Layout;
pub use framing::Framing;
pub use photo::Photo;
pub use preprocessor::Preprocessor;
pub use source::Pictures;
pub use to_image::TensorToImage;
pub use to_tensor::{Filter, ImageToTensor};
