//! Checks that a plan is well formed, and reads each step's place from its batch's instructions.

use super::{Subject, Violation, require};
use crate::graph::{Lane, StepId, Work};
use crate::plan::Op;

/// A step's place. Within a batch, a step is ordered before those of a higher rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seat {
    pub batch: u32,
    pub rank: u32,
}

const NOWHERE: Seat = Seat {
    batch: u32::MAX,
    rank: 0,
};

pub(super) fn check(subject: Subject) -> Result<Vec<Seat>, Violation> {
    let Subject { graph, plan } = subject;
    let sizes_agree =
        plan.steps.len() == graph.steps.len() && plan.block_of.len() == graph.resources.len();
    require!(
        sizes_agree && plan.resources == graph.resources,
        Structure,
        "it is another graph's"
    );
    let shared = (0..graph.resources.len()).filter(|&at| graph.resources[at].lifetime.is_shared());
    require!(
        shared.eq(plan.shared.iter().map(|id| id.index())),
        AcrossRuns,
        "its list of shared resources is wrong"
    );
    stages(subject)?;

    let mut seats = vec![NOWHERE; graph.steps.len()];
    for (batch, index) in plan.batches.iter().zip(0u32..) {
        let backwards = batch.waits.iter().all(|wait| wait.0 < index);
        require!(
            backwards,
            Direction,
            "batch {index} waits for a batch that is not earlier"
        );
        let steps = batch.steps().count();
        require!(
            steps == 1 || (steps > 1 && batch.lane.computes()),
            Structure,
            "batch {index} has {steps} steps"
        );
        let mut rank = 0;
        for op in &batch.ops {
            if let Op::Step(id) = *op {
                let vacant = seats.get(id.index()) == Some(&NOWHERE);
                require!(
                    vacant,
                    Structure,
                    "batch {index} holds a step that is unknown or repeated"
                );
                seats[id.index()] = Seat { batch: index, rank };
                placed(subject, id, index)?;
            } else {
                let vulkan = !matches!(batch.lane, Lane::Cuda | Lane::Host);
                require!(
                    vulkan,
                    Structure,
                    "batch {index} has a Vulkan command on the {} lane",
                    batch.lane
                );
            }
            rank += u32::from(batch.lane == Lane::Cuda || matches!(op, Op::Barrier));
        }
    }
    for (seat, step) in seats.iter().zip(&graph.steps) {
        require!(
            *seat != NOWHERE,
            Structure,
            "step {:?} is in no batch",
            step.label
        );
    }
    Ok(seats)
}

/// The stages must cut the list of batches into runs on one lane.
fn stages(Subject { plan, .. }: Subject) -> Result<(), Violation> {
    let mut next = 0;
    for (stage, index) in plan.stages.iter().zip(0u32..) {
        for id in &stage.batches {
            let batch = plan.batches.get(next).filter(|_| id.index() == next);
            let agrees =
                batch.is_some_and(|batch| (batch.stage, batch.lane) == (index, stage.lane));
            require!(
                agrees,
                Structure,
                "stage {index} and batch {} disagree",
                id.0
            );
            next += 1;
        }
    }
    require!(
        next == plan.batches.len(),
        Structure,
        "batch {next} is in no stage"
    );
    Ok(())
}

fn placed(Subject { graph, plan }: Subject, id: StepId, index: u32) -> Result<(), Violation> {
    let (step, batch) = (&graph.steps[id.index()], &plan.batches[index as usize]);
    let (label, lane) = (&step.label, batch.lane);
    let can_run = matches!(
        (&step.work, lane),
        (
            Work::Vulkan | Work::Readback | Work::Kernel { stays: None },
            Lane::Vulkan
        ) | (Work::Upload, Lane::Upload)
            | (Work::Download | Work::Readback, Lane::Download)
            | (Work::Cuda | Work::Kernel { .. }, Lane::Cuda)
            | (Work::Host | Work::Gate, Lane::Host)
    );
    require!(
        can_run,
        Structure,
        "step {label:?} cannot run on the {lane} lane"
    );
    let listed = &plan.steps[id.index()];
    let agrees = (listed.batch.0, listed.lane) == (index, lane)
        && batch.gate == matches!(step.work, Work::Gate);
    require!(
        agrees,
        Structure,
        "step {label:?} and batch {index} disagree"
    );
    let known = step.after.iter().all(|&earlier| earlier < id)
        && step
            .accesses
            .iter()
            .all(|access| access.resource.index() < graph.resources.len());
    require!(
        known,
        Structure,
        "step {label:?} names something that does not precede it"
    );
    Ok(())
}
