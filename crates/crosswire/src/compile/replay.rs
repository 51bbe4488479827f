//! What can be recorded once and replayed, and which per-run inputs spoil a recording.

use std::sync::atomic::AtomicBool;

use crosswire_scheduler::{Batch, Plan, Stage};

use crate::decl::{Decl, Home, ResourceDecl};
use crate::step::{Body, StepDecl};

/// A CUDA stage, cut into the runs of steps that can be captured and the steps between them.
#[derive(Default)]
pub(crate) struct StageReplay {
    pub segments: Vec<Segment>,
    /// Whether the stage has run directly once, which lets closures set themselves up.
    pub warm: AtomicBool,
}

pub(crate) struct Segment {
    pub steps: Vec<usize>,
    /// The steps that have per-run inputs, with those inputs.
    pub varying: Vec<(usize, Vec<u32>)>,
    /// Cleared for good if a capture fails.
    pub capturable: AtomicBool,
}

impl StageReplay {
    pub fn plan(
        plan: &Plan,
        stage: &Stage,
        steps: &[StepDecl],
        resources: &[ResourceDecl],
    ) -> Self {
        let order = stage
            .batches
            .iter()
            .flat_map(|batch| plan.batches[batch.index()].steps());
        let order: Vec<_> = order
            .map(|step| {
                (
                    step.index(),
                    per_run_inputs(&steps[step.index()], resources),
                )
            })
            .collect();
        let is_launch = |index: usize| matches!(steps[index].body, Body::Launch { .. });
        let capturable = |(index, inputs): &(usize, Vec<u32>)| {
            is_launch(*index)
                || (inputs.is_empty()
                    && matches!(
                        steps[*index].body,
                        Body::Cuda {
                            replayable: true,
                            ..
                        }
                    ))
        };
        let segment = |run: &[(usize, Vec<u32>)]| Segment {
            steps: run.iter().map(|(index, _)| *index).collect(),
            varying: run
                .iter()
                .filter(|(_, inputs)| !inputs.is_empty())
                .cloned()
                .collect(),
            // A graph of one kernel is slower than launching it.
            capturable: AtomicBool::new(
                capturable(&run[0]) && (run.len() > 1 || !is_launch(run[0].0)),
            ),
        };
        let segments = order
            .chunk_by(|a, b| capturable(a) == capturable(b))
            .map(segment)
            .collect();
        Self {
            segments,
            warm: AtomicBool::new(false),
        }
    }
}

/// The inputs that a batch's commands depend on, or `None` if they must be recorded anew each run.
pub(super) fn recorded_for(
    batch: &Batch,
    steps: &[StepDecl],
    resources: &[ResourceDecl],
) -> Option<Vec<u32>> {
    let mut inputs = Vec::new();
    for step in batch.steps().map(|step| &steps[step.index()]) {
        if let Body::Vulkan {
            replayable: false, ..
        } = step.body
        {
            return None;
        }
        inputs.extend(per_run_inputs(step, resources));
    }
    inputs.sort_unstable();
    inputs.dedup();
    Some(inputs)
}

/// The indices of the per-run scalars, sizes and memory that a step uses.
fn per_run_inputs(step: &StepDecl, resources: &[ResourceDecl]) -> Vec<u32> {
    let args = step.args.iter().filter_map(|arg| match arg {
        Decl::Param(input, _) => Some(*input),
        _ => match resources[arg.resource()?].home {
            Home::Argument(input) | Home::Borrowed(input) => Some(input),
            _ => None,
        },
    });
    args.chain(step.body.per_run_counts())
        .map(|input| input.index)
        .collect()
}
