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
mod subject;
mod violation;

pub use self::violation::{Rule, Violation};

use self::subject::Subject;
use crate::graph::Graph;
use crate::plan::Plan;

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
