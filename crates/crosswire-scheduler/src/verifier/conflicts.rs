//! Works out from the graph which steps conflict, within a run and across runs.
//!
//! If each access follows the previous write of its bytes and precedes the next, then every
//! conflicting pair is ordered, through the writes between them.

use std::ops::Range;

use rangemap::RangeMap;

use super::buckets::Buckets;
use super::declared::{Declared, Use};
use super::subject::Subject;
use super::violation::{Violation, require};
use crate::graph::{Lifetime, Mode, ResourceId, StepId};
use crate::plan::Boundary;

/// A step that has to precede another.
#[derive(Clone, Copy)]
pub(super) struct Constraint {
    pub earlier: StepId,
    pub reason: Reason,
}

#[derive(Clone, Copy)]
pub(super) enum Reason {
    After,
    Data(ResourceId),
    /// The later step overwrites this resource's block.
    Reuse(ResourceId),
}

pub(super) struct Conflicts {
    /// Filed under the later step.
    pub constraints: Buckets<Constraint>,
    /// For each resource of a run's own, the uses that no write precedes.
    pub firsts: Buckets<StepId>,
    /// Likewise, the uses that no write follows.
    pub lasts: Buckets<StepId>,
}

type Crossing = (ResourceId, StepId, u64, u64, Mode);

pub(super) fn derive(subject: Subject, declared: Declared) -> Result<Conflicts, Violation> {
    let graph = subject.graph;
    let mut conflicts = Conflicts {
        constraints: Buckets::new(graph.steps.len()),
        firsts: Buckets::new(graph.resources.len()),
        lasts: Buckets::new(graph.resources.len()),
    };
    for (earlier, later) in declared.afters {
        conflicts.constraints.add(
            later.index(),
            Constraint {
                earlier,
                reason: Reason::After,
            },
        );
    }
    let mut by_resource: Vec<_> = declared
        .uses
        .iter()
        .map(|used| used.resource)
        .zip(0u32..)
        .collect();
    by_resource.sort_by_key(|&(resource, _)| resource);

    let (mut entries, mut exits) = (Vec::<Crossing>::new(), Vec::<Crossing>::new());
    for group in by_resource.chunk_by(|a, b| a.0 == b.0) {
        let id = group[0].0;
        let resource = &graph.resources[id.index()];
        let Conflicts {
            constraints,
            firsts,
            lasts,
        } = &mut conflicts;
        let reason = Reason::Data(id);
        let unordered =
            |across: &mut Vec<Crossing>, own: &mut Buckets<_>, used: &Use, gap: Range<u64>| {
                if resource.lifetime.is_shared() {
                    across.push((id, used.step, gap.start, gap.end, used.access.mode));
                } else {
                    own.add(id.index(), used.step);
                }
            };
        let uses = group.iter().map(|&(_, at)| &declared.uses[at as usize]);
        nearest_writers(uses.clone().rev(), |used, next| match next {
            Ok(_) if used.access.mode.writes() => {}
            Ok(next) => constraints.add(
                next.index(),
                Constraint {
                    earlier: used.step,
                    reason,
                },
            ),
            Err(gap) => unordered(&mut exits, lasts, used, gap),
        });
        let mut defined = true;
        nearest_writers(uses, |used, previous| match previous {
            Ok(earlier) => constraints.add(used.step.index(), Constraint { earlier, reason }),
            Err(gap) => {
                defined &= !used.access.mode.reads() || resource.lifetime == Lifetime::Persistent;
                unordered(&mut entries, firsts, used, gap);
            }
        });
        require!(
            defined,
            Hazard,
            "{:?} is read before it is written",
            resource.label
        );
    }
    compare(subject, "entries", entries, &subject.plan.entries)?;
    compare(subject, "exits", exits, &subject.plan.exits)?;
    Ok(conflicts)
}

/// Tells each use the latest writers of its bytes among those before it, and the gaps with none.
fn nearest_writers<'a>(
    uses: impl Iterator<Item = &'a Use<'a>>,
    mut tell: impl FnMut(&Use, Result<StepId, Range<u64>>),
) {
    let mut writers = RangeMap::new();
    for used in uses {
        let range = &used.access.range;
        let mut reached = range.start;
        for (written, &writer) in writers.overlapping(range) {
            if written.start > reached {
                tell(used, Err(reached..written.start));
            }
            tell(used, Ok(writer));
            reached = written.end;
        }
        if reached < range.end {
            tell(used, Err(reached..range.end));
        }
        if used.access.mode.writes() {
            writers.insert(range.clone(), used.step);
        }
    }
}

fn compare(
    subject: Subject,
    name: &str,
    mut derived: Vec<Crossing>,
    listed: &[Boundary],
) -> Result<(), Violation> {
    let flatten = |b: &Boundary| (b.resource, b.step, b.range.start, b.range.end, b.mode);
    let mut listed: Vec<Crossing> = listed.iter().map(flatten).collect();
    derived.sort_unstable();
    listed.sort_unstable();
    for (at, own @ &(resource, step, start, end, _)) in derived.iter().enumerate() {
        let (step, resource) = (subject.step(step), subject.resource(resource));
        require!(
            listed.get(at) == Some(own),
            AcrossRuns,
            "its {name} are wrong where step {step:?} uses bytes {start}..{end} of {resource:?}"
        );
    }
    require!(
        listed.len() == derived.len(),
        AcrossRuns,
        "it has more {name} than the graph"
    );
    Ok(())
}
