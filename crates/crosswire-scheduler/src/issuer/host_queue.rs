//! The ready host steps: oldest first, and each closure on one thread at a time.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::ids::{PipelineId, RunId};
use crate::graph::StepId;

#[derive(Default)]
pub(super) struct HostQueue {
    closures: FxHashMap<(PipelineId, StepId), Closure>,
    /// The oldest ready run of each closure that is not running.
    pub eligible: BTreeSet<(RunId, StepId)>,
    pub out: BTreeSet<(RunId, StepId)>,
}

#[derive(Default)]
pub(super) struct Closure {
    pub ready: BTreeSet<RunId>,
    pub running: Option<RunId>,
}

impl HostQueue {
    pub fn has_work(&self) -> bool {
        !self.eligible.is_empty()
    }

    /// The run that has this step's closure, if any.
    pub fn running(&self, pipeline: PipelineId, step: StepId) -> Option<RunId> {
        self.closures.get(&(pipeline, step))?.running
    }

    /// Changes one closure's state, and keeps `eligible` true to it.
    pub fn edit(&mut self, pipeline: PipelineId, step: StepId, edit: impl FnOnce(&mut Closure)) {
        let closure = self.closures.entry((pipeline, step)).or_default();
        if let Some(&oldest) = closure.ready.first() {
            self.eligible.remove(&(oldest, step));
        }
        edit(closure);
        match (closure.running, closure.ready.first()) {
            (Some(_), _) => {}
            (None, Some(&oldest)) => _ = self.eligible.insert((oldest, step)),
            (None, None) => _ = self.closures.remove(&(pipeline, step)),
        }
    }
}
