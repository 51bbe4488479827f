//! Checks a plan against its graph. It shares no code with the planner, and trusts nothing in the
//! plan that it can work out for itself.

mod aliasing;
mod blockers;
mod buckets;
mod conflicts;
mod declared;
mod order;
mod ownership;
mod structure;

use crate::graph::{Graph, ResourceId, StepId};
use crate::plan::Plan;

/// The rules that a plan must keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// Every step is in one batch, on a lane that can run it, and the plan's lists agree.
    Structure,
    /// A batch waits only for earlier batches, so every wait can follow its signal.
    Direction,
    /// Steps that conflict are ordered by edges or a barrier, whatever the order of issue.
    Hazard,
    /// Vulkan acquires and releases all memory that it shares with CUDA.
    Ownership,
    /// Buffers fit their blocks, and no block is live twice.
    Aliasing,
    /// The entries and exits, which order one run against another, are exactly the graph's.
    AcrossRuns,
    /// No step waits for a gate, a host step or an earlier run unless its accesses imply it.
    Blocker,
}

/// A fault in a plan, which means a fault in the planner.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the plan is unsound: {message}")]
#[non_exhaustive]
pub struct Violation {
    /// The rule that it breaks.
    pub rule: Rule,
    /// Where, by the user's labels.
    pub message: String,
}

/// Checks every [`Rule`], for every order of issue that the plan's edges allow.
///
/// All checks are exact but [`Rule::Blocker`]. That is exact up to 128 blockers, and beyond that
/// may miss a fault but never invents one.
pub fn verify(graph: &Graph, plan: &Plan) -> Result<(), Violation> {
    let subject = Subject { graph, plan };
    let declared = declared::Declared::read(subject)?;
    let mut owners = ownership::Owners::new(subject, &declared)?;
    // A large plan does not fit the cache, so one walk over its batches serves both checks.
    let seats = structure::check(subject, &declared, |batch| owners.check(batch))?;
    let mut conflicts = conflicts::derive(subject, declared)?;
    blockers::check(subject, &seats, &conflicts.constraints)?;
    aliasing::check(subject, &seats, &mut conflicts)?;
    order::check(subject, &seats, &conflicts.constraints)
}

/// What is being checked.
#[derive(Clone, Copy)]
struct Subject<'a> {
    graph: &'a Graph,
    plan: &'a Plan,
}

impl<'a> Subject<'a> {
    fn step(self, id: StepId) -> &'a str {
        &self.graph.steps[id.index()].label
    }

    fn resource(self, id: ResourceId) -> &'a str {
        &self.graph.resources[id.index()].label
    }
}

/// Returns a [`Violation`] of the rule unless the condition holds.
macro_rules! require {
    ($condition:expr, $rule:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(super::Violation { rule: super::Rule::$rule, message: format!($($message)+) });
        }
    };
}
use require;
