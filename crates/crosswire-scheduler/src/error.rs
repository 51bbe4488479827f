//! Why a graph cannot be planned, and the limits on its size.

use std::ops::Range;

/// The most steps that a graph may have.
pub const MAX_STEPS: usize = 1_000_000;

/// The most dependencies that a graph may have, counted once for each range that causes one.
pub const MAX_DEPENDENCIES: usize = 16_000_000;

/// A graph that the planner refuses. Steps and resources are named by their labels.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum PlanError {
    /// A step reads a range that holds nothing.
    #[error(
        "step {step:?} reads bytes {range:?} of {resource:?}, which no earlier step writes\n\
         help: write them first, or make the resource persistent"
    )]
    Unwritten {
        step: String,
        resource: String,
        range: Range<u64>,
    },
    /// A range is reversed, or passes the end of its resource.
    #[error("step {step:?} uses bytes {range:?} of {resource:?}, which has {bytes} bytes")]
    OutOfBounds {
        step: String,
        resource: String,
        range: Range<u64>,
        bytes: u64,
    },
    /// An access names a resource that the graph lacks.
    #[error("step {step:?} uses resource {resource}, which is not in this graph")]
    UnknownResource { step: String, resource: u32 },
    /// A step is ordered after itself, a later step or an unknown one.
    #[error("step {step:?} is ordered after {after:?}, which is not an earlier step")]
    NotEarlier { step: String, after: String },
    /// Two accesses of one step overlap, and one of them writes.
    #[error(
        "step {step:?} uses bytes {range:?} of {resource:?} twice, and writes them\n\
         help: declare them once, as an update"
    )]
    Overlap {
        step: String,
        resource: String,
        range: Range<u64>,
    },
    /// The graph is over [`MAX_STEPS`].
    #[error("the graph has {steps} steps, and the limit is {MAX_STEPS}")]
    TooManySteps { steps: usize },
    /// The graph is over [`MAX_DEPENDENCIES`].
    #[error(
        "the graph passes the limit of {MAX_DEPENDENCIES} dependencies at step {step:?}\n\
         help: look for many steps that each read what many others write"
    )]
    TooManyDependencies { step: String },
}
