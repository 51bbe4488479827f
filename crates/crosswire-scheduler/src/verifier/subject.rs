//! The graph and the plan that are being checked.

use crate::graph::{Graph, ResourceId, StepId};
use crate::plan::Plan;

#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub graph: &'a Graph,
    pub plan: &'a Plan,
}

impl<'a> Subject<'a> {
    pub fn step(self, id: StepId) -> &'a str {
        &self.graph.steps[id.index()].label
    }

    pub fn resource(self, id: ResourceId) -> &'a str {
        &self.graph.resources[id.index()].label
    }
}
