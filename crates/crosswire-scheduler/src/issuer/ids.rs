//! The names of pipelines, runs, their batches and what they share.

use crate::plan::BatchId;

/// One submission of a pipeline. Ids ascend in submission order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub(super) u64);

impl RunId {
    /// How many runs, of any pipeline, were submitted before this one.
    pub const fn number(self) -> u64 {
        self.0
    }
}

/// A plan that an issuer knows. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PipelineId(pub(super) u64);

/// The executor's name for the memory behind a ring or a persistent resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SharedKey(pub u64);

/// A batch of a run. The order is the priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeId {
    pub run: RunId,
    pub batch: BatchId,
}
