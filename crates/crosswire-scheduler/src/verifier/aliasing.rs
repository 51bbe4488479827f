//! Checks that buffers fit their blocks, and requires each to be dead before the next is born.

use super::buckets::Buckets;
use super::conflicts::{Conflicts, Constraint, Reason};
use super::structure::Seat;
use super::subject::Subject;
use super::violation::{Violation, require};
use crate::graph::{Lifetime, ResourceId, Space, StepId};

pub(super) fn check(
    subject: Subject,
    seats: &[Seat],
    conflicts: &mut Conflicts,
) -> Result<(), Violation> {
    let Subject { graph, plan } = subject;
    let seated = |step: &StepId| (seats[step.index()], *step);
    let mut tenants = Buckets::new(plan.blocks.len());
    for (index, (resource, block)) in graph.resources.iter().zip(&plan.block_of).enumerate() {
        let label = &resource.label;
        let own_buffer = resource.space != Space::Image && !resource.lifetime.is_shared();
        require!(
            own_buffer == block.is_some(),
            Aliasing,
            "{label:?} lacks a block, or must not have one"
        );
        let Some(at) = block.map(|block| block as usize) else {
            continue;
        };
        let fits =
            plan.blocks[at].space == resource.space && plan.blocks[at].bytes >= resource.bytes;
        require!(fits, Aliasing, "{label:?} does not fit its block");
        tenants.add(at, ResourceId(index as u32));
    }

    let (mut turns, mut lasts, mut firsts) = (Vec::new(), Vec::new(), Vec::new());
    for block in 0..plan.blocks.len() {
        // The plan's order is one allowed order, so it is the only one that the buffers can take.
        turns.clear();
        turns.extend(tenants.get(block).map(|&id| {
            (
                conflicts
                    .firsts
                    .get(id.index())
                    .map(|step| seats[step.index()])
                    .min(),
                id,
            )
        }));
        turns.sort_unstable();
        for pair in turns.windows(2) {
            let (old, new) = (pair[0].1, pair[1].1);
            let (dead, born) = (&graph.resources[old.index()], &graph.resources[new.index()]);
            let may_share = dead.lifetime == Lifetime::Transient && !dead.foreign && !born.foreign;
            require!(
                may_share,
                Aliasing,
                "{:?} must not take the memory of {:?}",
                born.label,
                dead.label
            );

            // Within a batch, the highest rank speaks for the last uses and the lowest for the first.
            lasts.clear();
            lasts.extend(conflicts.lasts.get(old.index()).map(seated));
            lasts.sort_unstable_by(|a, b| b.cmp(a));
            lasts.dedup_by_key(|(seat, _)| seat.batch);
            firsts.clear();
            firsts.extend(conflicts.firsts.get(new.index()).map(seated));
            firsts.sort_unstable();
            firsts.dedup_by_key(|(seat, _)| seat.batch);
            for &(_, later) in &firsts {
                for &(_, earlier) in &lasts {
                    conflicts.constraints.add(
                        later.index(),
                        Constraint {
                            earlier,
                            reason: Reason::Reuse(old),
                        },
                    );
                }
            }
        }
    }
    Ok(())
}
