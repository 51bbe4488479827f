//! The timelines of a `Gpu`, by their signallers.

use crosswire_scheduler::Lane;

/// A timeline. Each has one signaller, so its values rise in the order that they are issued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Line {
    Lane(Lane),
    /// Follows the application's Vulkan semaphores.
    FromVulkan,
    /// Follows the application's CUDA streams.
    FromCuda,
}

impl Line {
    pub(super) const COUNT: usize = 6;

    pub fn index(self) -> usize {
        match self {
            Self::Lane(lane) => lane.index(),
            Self::FromVulkan => 4,
            Self::FromCuda => 5,
        }
    }
}
