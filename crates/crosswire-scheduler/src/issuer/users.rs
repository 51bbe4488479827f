//! What is remembered of a range that runs share.

use smallvec::SmallVec;

use super::ids::NodeId;

/// The unfinished runs' last uses of a shared range.
#[derive(Clone)]
pub(super) struct Users<E> {
    pub writer: Option<NodeId>,
    /// The reads since that write.
    pub readers: SmallVec<[NodeId; 2]>,
    /// Why a finished run did not write the range, if it should have.
    pub poison: Option<E>,
}

impl<E> Default for Users<E> {
    fn default() -> Self {
        Self {
            writer: None,
            readers: SmallVec::new(),
            poison: None,
        }
    }
}
