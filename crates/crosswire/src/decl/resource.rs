//! A buffer or image as it was declared, and where its memory comes from.

use std::sync::Arc;

use super::image::ImageDesc;
use super::inputs::InputId;
use crate::backend::Stored;

pub(crate) struct ResourceDecl {
    pub label: String,
    pub bytes: u64,
    pub image: Option<ImageDesc>,
    pub home: Home,
    /// Whether it is in pinned host memory.
    pub on_host: bool,
}

/// Where a resource's memory comes from.
#[derive(Clone)]
pub(crate) enum Home {
    Transient,
    /// The run's, and read after it.
    Kept,
    Ring,
    Imported(Arc<Stored>),
    /// Named by each run.
    Argument(InputId),
    /// An application's Vulkan object, named by each run.
    Borrowed(InputId),
}
