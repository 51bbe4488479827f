//! Checks that each constraint follows from the plan's edges and barriers alone.

use rustc_hash::FxHashSet;

use super::buckets::Buckets;
use super::conflicts::{Constraint, Reason};
use super::structure::Seat;
use super::subject::Subject;
use super::violation::{Rule, Violation};
use crate::graph::StepId;
use crate::plan::Plan;

/// Bit `n` says that the batch `n` places earlier is this one or one of its ancestors.
type Recent = [u64; 16];
const SPAN: usize = 8 * size_of::<Recent>();

pub(super) fn check(
    subject: Subject,
    seats: &[Seat],
    constraints: &Buckets<Constraint>,
) -> Result<(), Violation> {
    let plan = subject.plan;
    let mut history = vec![Recent::default(); plan.batches.len().min(SPAN)];
    for (index, batch) in plan.batches.iter().enumerate() {
        let mut recent = Recent::default();
        recent[0] = 1;
        for wait in batch
            .waits
            .iter()
            .map(|wait| wait.index())
            .filter(|wait| index - wait < SPAN)
        {
            add_shifted(&mut recent, &history[wait % SPAN], index - wait);
        }
        history[index % SPAN] = recent;

        for later in batch.steps() {
            for constraint in constraints.get(later.index()) {
                let from = seats[constraint.earlier.index()];
                let ordered = match index.checked_sub(from.batch as usize) {
                    None => false,
                    Some(0) => from.rank < seats[later.index()].rank,
                    Some(gap) if gap < SPAN => recent[gap / 64] >> (gap % 64) & 1 == 1,
                    Some(_) => {
                        batch
                            .waits
                            .binary_search_by_key(&from.batch, |wait| wait.0)
                            .is_ok()
                            || reaches(plan, from.batch, index)
                    }
                };
                if !ordered {
                    return Err(unordered(subject, constraint, later));
                }
            }
        }
    }
    Ok(())
}

fn add_shifted(sum: &mut Recent, bits: &Recent, shift: usize) {
    let mut carry = 0;
    for (sum, &word) in sum[shift / 64..].iter_mut().zip(bits) {
        let wide = u128::from(word) << (shift % 64);
        *sum |= wide as u64 | carry;
        carry = (wide >> 64) as u64;
    }
}

/// A full search, for a long dependency that has no edge of its own.
fn reaches(plan: &Plan, from: u32, to: usize) -> bool {
    let mut seen = FxHashSet::default();
    let mut frontier = vec![to];
    while let Some(batch) = frontier.pop() {
        for wait in &plan.batches[batch].waits {
            if wait.0 == from {
                return true;
            }
            if wait.0 > from && seen.insert(*wait) {
                frontier.push(wait.index());
            }
        }
    }
    false
}

fn unordered(subject: Subject, constraint: &Constraint, later: StepId) -> Violation {
    let (rule, why) = match constraint.reason {
        Reason::After => (Rule::Hazard, "which it names".to_owned()),
        Reason::Data(resource) => (
            Rule::Hazard,
            format!("and both use {:?}", subject.resource(resource)),
        ),
        Reason::Reuse(resource) => (
            Rule::Aliasing,
            format!("and reuses the memory of {:?}", subject.resource(resource)),
        ),
    };
    let (earlier, later) = (subject.step(constraint.earlier), subject.step(later));
    Violation {
        rule,
        message: format!("step {later:?} is not ordered after step {earlier:?}, {why}"),
    }
}
