//! Works out from the graph which steps conflict, within a run and across runs.
//!
//! If each access follows the previous write of its bytes and precedes the next, then every
//! conflicting pair is ordered, through the writes between them.

use std::ops::Range;

use rangemap::RangeMap;

use super::buckets::Buckets;
use super::structure::Seat;
use super::{Subject, Violation, require};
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
    pub firsts: Buckets<(Seat, StepId)>,
    /// Likewise, the uses that no write follows.
    pub lasts: Buckets<(Seat, StepId)>,
}

type Use = (StepId, Range<u64>, Mode);
type Crossing = (ResourceId, StepId, u64, u64, Mode);

pub(super) fn derive(subject: Subject, seats: &[Seat]) -> Result<Conflicts, Violation> {
    let graph = subject.graph;
    let mut conflicts = Conflicts {
        constraints: Buckets::new(graph.steps.len()),
        firsts: Buckets::new(graph.resources.len()),
        lasts: Buckets::new(graph.resources.len()),
    };
    let mut by_resource = Buckets::<Use>::new(graph.resources.len());
    for (step, id) in graph.steps.iter().zip((0..).map(StepId)) {
        for &earlier in &step.after {
            conflicts.constraints.add(
                id.index(),
                Constraint {
                    earlier,
                    reason: Reason::After,
                },
            );
        }
        for access in step
            .accesses
            .iter()
            .filter(|access| !access.range.is_empty())
        {
            by_resource.add(
                access.resource.index(),
                (id, access.range.clone(), access.mode),
            );
        }
    }

    let (mut entries, mut exits) = (Vec::<Crossing>::new(), Vec::<Crossing>::new());
    let mut uses = Vec::new();
    for (resource, id) in graph.resources.iter().zip((0..).map(ResourceId)) {
        let Conflicts {
            constraints,
            firsts,
            lasts,
        } = &mut conflicts;
        let reason = Reason::Data(id);
        let unordered =
            |across: &mut Vec<Crossing>, own: &mut Buckets<_>, used: &Use, gap: Range<u64>| {
                if resource.lifetime.is_shared() {
                    across.push((id, used.0, gap.start, gap.end, used.2));
                } else {
                    own.add(id.index(), (seats[used.0.index()], used.0));
                }
            };
        uses.clear();
        uses.extend(by_resource.get(id.index()));
        nearest_writers(uses.iter().copied(), |used, next| match next {
            Ok(_) if used.2.writes() => {}
            Ok(next) => constraints.add(
                next.index(),
                Constraint {
                    earlier: used.0,
                    reason,
                },
            ),
            Err(gap) => unordered(&mut exits, lasts, used, gap),
        });
        let mut defined = true;
        nearest_writers(
            uses.iter().copied().rev(),
            |used, previous| match previous {
                Ok(earlier) => constraints.add(used.0.index(), Constraint { earlier, reason }),
                Err(gap) => {
                    defined &= !used.2.reads() || resource.lifetime == Lifetime::Persistent;
                    unordered(&mut entries, firsts, used, gap);
                }
            },
        );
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
    uses: impl Iterator<Item = &'a Use>,
    mut tell: impl FnMut(&Use, Result<StepId, Range<u64>>),
) {
    let mut writers = RangeMap::new();
    for used @ (step, range, mode) in uses {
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
        if mode.writes() {
            writers.insert(range.clone(), *step);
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
