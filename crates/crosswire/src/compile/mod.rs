//! From a declared graph to what the executor runs: check, lower, plan, verify.

mod check;
mod draw;
mod lower;
mod needs;
mod shader;

use std::ops::Range;
use std::sync::Arc;

use crosswire_scheduler::{self as scheduler, Lane, Plan};

use crate::error::{Error, ErrorKind, Result, ensure};
use crate::exec::replay::StageReplay;
use crate::graph::args::Decl;
use crate::graph::inputs::InputDecl;
use crate::graph::steps::{Body, StepDecl};
use crate::graph::{Graph, Home, ResourceDecl};
use crate::run::Options;
pub(crate) use draw::draw_within;
pub(crate) use needs::Needs;
pub(crate) use shader::bound;

/// A planned graph. Its steps are the lowered ones, numbered as the plan numbers them.
pub(crate) struct Compiled {
    pub outline: Arc<Outline>,
    pub resources: Vec<ResourceDecl>,
    /// What the steps ask of each resource's memory.
    pub needs: Vec<Needs>,
    pub inputs: Vec<InputDecl>,
    pub steps: Vec<StepDecl>,
    /// For each batch, the inputs that its commands depend on; `None` if they must be recorded anew
    /// each run.
    pub recorded_for: Vec<Option<Vec<u32>>>,
    /// For each stage, how it replays as CUDA graphs.
    pub replays: Vec<StageReplay>,
}

/// The part of a compiled graph that holds no closure, which a run keeps after its pipeline.
pub(crate) struct Outline {
    pub graph: u64,
    pub plan: Arc<Plan>,
    /// For each declared step, the lowered steps with which it ends.
    pub ends: Vec<Range<u32>>,
    pub gates: Vec<scheduler::StepId>,
    /// The labels of the resources.
    pub resources: Vec<String>,
}

pub(crate) fn compile(mut graph: Graph, options: &Options) -> Result<Compiled> {
    let _span = tracing::debug_span!("compile", steps = graph.steps.len()).entered();
    if let Some(mistake) = graph.mistake.take() {
        return Err(mistake);
    }
    let (count, most) = (graph.steps.len(), scheduler::MAX_STEPS);
    ensure!(
        count <= most,
        "the graph has {count} steps, but the limit is {most}"
    );
    let mut steps = std::mem::take(&mut graph.steps);
    for (index, step) in steps.iter_mut().enumerate() {
        check::step(&graph, index, step).map_err(|error| error.in_step(&step.label))?;
    }
    let (steps, ends) = lower::stage_and_borrow(&mut graph, steps);
    let lowered = lower::for_scheduler(&graph, &steps, options);
    let plan = scheduler::plan(&lowered, &options.planner)
        .map_err(|error| Error::invalid(error.to_string()))?;
    scheduler::verify(&lowered, &plan).map_err(|violation| {
        Error::new(
            ErrorKind::Driver,
            format!("the plan failed verification, which is a bug in Crosswire: {violation}"),
        )
    })?;

    let needs = needs::gather(&graph, &steps, &plan)?;
    let recorded_for = (plan.batches.iter())
        .map(|batch| {
            let mut inputs = Vec::new();
            for step in batch.steps().map(|step| &steps[step.index()]) {
                if !options.replay
                    || matches!(
                        step.body,
                        Body::Vulkan {
                            replayable: false,
                            ..
                        }
                    )
                {
                    return None;
                }
                inputs.extend(per_run_inputs(step, &graph.resources));
            }
            inputs.sort_unstable();
            inputs.dedup();
            Some(inputs)
        })
        .collect();
    let replays = (plan.stages.iter())
        .map(|stage| match stage.lane == Lane::Cuda && options.replay {
            true => StageReplay::plan(&plan, stage, &steps, &graph.resources),
            false => StageReplay::default(),
        })
        .collect();
    let gates = (0..)
        .zip(&steps)
        .filter(|(_, step)| matches!(step.body, Body::Gate));
    let outline = Outline {
        graph: graph.id,
        gates: gates.map(|(index, _)| scheduler::StepId(index)).collect(),
        plan: Arc::new(plan),
        resources: graph
            .resources
            .iter()
            .map(|decl| decl.label.clone())
            .collect(),
        ends,
    };
    Ok(Compiled {
        outline: Arc::new(outline),
        resources: graph.resources,
        needs,
        inputs: graph.inputs,
        steps,
        recorded_for,
        replays,
    })
}

/// The indices of the per-run scalars, sizes and memory that a step uses.
pub(crate) fn per_run_inputs(step: &StepDecl, resources: &[ResourceDecl]) -> Vec<u32> {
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
