//! Checks that each batch on a Vulkan queue borrows the memory that it shares with CUDA.

use super::{Subject, Violation, require};
use crate::graph::{Access, Lane, Space};
use crate::plan::{Batch, Op};

pub(super) fn check(subject: Subject) -> Result<(), Violation> {
    let Subject { graph, plan } = subject;
    // A resource's memory is its block, or else its own, numbered after the blocks.
    let memory = |resource: usize| {
        plan.block_of[resource].map_or(plan.blocks.len() + resource, |b| b as usize)
    };
    let known = plan
        .block_of
        .iter()
        .flatten()
        .all(|&block| (block as usize) < plan.blocks.len());
    require!(known, Aliasing, "a buffer lies in an unknown block");

    let mut cuda = vec![false; plan.blocks.len() + graph.resources.len()];
    for (index, resource) in graph.resources.iter().enumerate() {
        cuda[memory(index)] |= resource.foreign;
    }
    for (step, placed) in graph.steps.iter().zip(&plan.steps) {
        if placed.lane == Lane::Cuda {
            step.accesses
                .iter()
                .for_each(|access| cuda[memory(access.resource.index())] = true);
        }
    }
    let marked = plan
        .blocks
        .iter()
        .zip(&cuda)
        .all(|(block, &cuda)| block.cuda || !cuda);
    require!(
        marked,
        Ownership,
        "CUDA uses a block that is not marked for it"
    );
    let on_device = graph
        .resources
        .iter()
        .map(|resource| resource.space != Space::Host);
    let external: Vec<bool> = on_device
        .enumerate()
        .map(|(at, device)| device && cuda[memory(at)])
        .collect();

    let mut lists = Default::default();
    for (index, batch) in plan.batches.iter().enumerate() {
        if !matches!(batch.lane, Lane::Cuda | Lane::Host) {
            borrows(subject, index, batch, &external, &mut lists)?;
        }
    }
    Ok(())
}

fn borrows<'a>(
    subject: Subject,
    index: usize,
    batch: &'a Batch,
    external: &[bool],
    [acquired, released]: &mut [Vec<&'a Access>; 2],
) -> Result<(), Violation> {
    acquired.clear();
    released.clear();
    let mut section = 0;
    for op in &batch.ops {
        let own = match op {
            Op::Acquire(access) => {
                acquired.push(access);
                0
            }
            Op::Step(_) | Op::Barrier => 1,
            Op::Release(access) => {
                released.push(access);
                2
            }
        };
        require!(
            own >= section,
            Ownership,
            "batch {index} must acquire first and release last"
        );
        section = own;
    }
    let key = |access: &Access| (access.resource, access.range.start);
    acquired.sort_unstable_by_key(|access| key(access));
    released.sort_unstable_by_key(|access| key(access));
    require!(
        acquired == released,
        Ownership,
        "batch {index} does not release just what it acquires"
    );
    let once = acquired
        .windows(2)
        .all(|pair| (pair[0].resource, pair[0].range.end) <= key(pair[1]));
    let lent = acquired
        .iter()
        .all(|access| external.get(access.resource.index()) == Some(&true));
    require!(
        once && lent,
        Ownership,
        "batch {index} acquires memory that Vulkan already owns"
    );

    for step in batch.steps() {
        for access in &subject.graph.steps[step.index()].accesses {
            if access.range.is_empty() || !external[access.resource.index()] {
                continue;
            }
            let before = &acquired[..acquired.partition_point(|held| key(held) <= key(access))];
            let covered = before.last().is_some_and(|held| {
                held.resource == access.resource
                    && held.range.end >= access.range.end
                    && (held.mode.writes() || !access.mode.writes())
            });
            let (step, resource) = (subject.step(step), subject.resource(access.resource));
            require!(
                covered,
                Ownership,
                "step {step:?} uses {resource:?} without acquiring it"
            );
        }
    }
    Ok(())
}
