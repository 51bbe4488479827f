//! Why work failed.

use crate::graph::{ResourceId, StepId};

/// Why a step or a run failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause<E> {
    /// An error of this run.
    Own(E),
    /// A step reads persistent data that an earlier run failed to write.
    Poisoned {
        /// The step that reads it.
        reader: StepId,
        /// The resource that holds it.
        resource: ResourceId,
        /// The error that began it all.
        by: E,
    },
}

impl<E> Cause<E> {
    /// The error at the root.
    pub fn error(&self) -> &E {
        match self {
            Cause::Own(error) | Cause::Poisoned { by: error, .. } => error,
        }
    }
}
