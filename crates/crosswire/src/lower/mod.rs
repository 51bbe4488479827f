//! From a declared graph to an [`Executable`]: check each step, add the steps that it implies, plan,
//! and build each step's form for the lane that the plan gave it.
//!
//! Each kind of step is a file in [`steps`]. The rest of this module names none of them, but for the
//! few that it adds itself.

mod bindings;
mod draft;
mod kind;
mod operands;
mod placement;
mod sequence;
mod staging;
pub(crate) mod steps;
mod texels;

use std::collections::HashSet;
use std::sync::Arc;

use crosswire_scheduler::{self as scheduler, Api, Plan};

use crate::device::Needs;
use crate::error::{Result, ensure};
use crate::ir::Origin;
use crate::lane::{Executable, Outline, Step};
pub(crate) use draft::{Draft, Settings};
use kind::{Checked, Work};
pub(crate) use kind::{Declared, Kind};
use sequence::Sequence;

pub(crate) fn lower(mut graph: Draft<'_>, declared: Vec<Declared>) -> Result<Executable> {
    let (count, most) = (declared.len(), scheduler::MAX_STEPS);
    let _span = tracing::debug_span!("compile", steps = count).entered();
    ensure!(
        count <= most,
        "the graph has {count} steps, but the limit is {most}"
    );

    let mut checked = Sequence::default();
    for (index, step) in declared.into_iter().enumerate() {
        operands::check(&graph, index, &step.op).map_err(|error| error.in_step(&step.op.label))?;
        texels::push_with_copies(&mut graph, &mut checked, step)?;
    }
    let warnings = warnings(&checked.steps);
    let Sequence { mut steps, ends } = staging::add_implied_steps(&mut graph, checked)?;
    let (mut plan, forms) = placement::place(&graph, &mut steps)?;
    // Runs that go out together end together, and the GPU then idles until the next ones come.
    plan.group_runs &= plan.crossings > 0 || !forms.iter().any(crate::lane::is_large_pass);

    let needs = needs(&graph, &steps, &plan)?;
    let moved = |from: Work, to: Api| {
        let placed = steps.iter().zip(&plan.steps);
        placed
            .filter(|(step, placed)| step.facts.work == from && placed.lane.api == to)
            .count()
    };
    let is_used =
        |lane: &&scheduler::Lane| plan.stages.iter().any(|stage| stage.lane.row == lane.row);
    let gates = (0..)
        .zip(&steps)
        .filter(|(_, step)| step.facts.work == Work::Gate);
    let outline = Outline {
        graph: graph.id,
        ends,
        gates: gates.map(|(index, _)| scheduler::StepId(index)).collect(),
        resources: graph
            .resources
            .iter()
            .map(|spec| spec.label.clone())
            .collect(),
        warnings,
        inlined: moved(Work::Cuda, Api::Vulkan),
        translated: moved(Work::Vulkan, Api::Cuda),
        lanes: graph
            .device
            .lanes
            .table
            .iter()
            .filter(is_used)
            .copied()
            .collect(),
        plan: Arc::new(plan),
    };
    let steps = steps.into_iter().zip(forms);
    let mut executable = Executable {
        outline: Arc::new(outline),
        steps: steps
            .map(|(Checked { op, .. }, form)| Step { op, form })
            .collect(),
        resources: graph.resources,
        imports: graph.imports,
        needs,
        inputs: graph.inputs,
        replay: Default::default(),
    };
    if graph.settings.replay {
        executable.plan_replay();
    }
    Ok(executable)
}

/// Logs each doubt, and reports it for the first step that has it.
fn warnings(steps: &[Checked]) -> Vec<String> {
    let (mut warnings, mut seen) = (Vec::new(), HashSet::new());
    for step in steps {
        for doubt in step.facts.doubts.iter().filter(|&doubt| seen.insert(doubt)) {
            let warning = format!("step {:?}: {doubt}", step.op.label);
            tracing::warn!("{warning}");
            warnings.push(warning);
        }
    }
    warnings
}

/// What the planned steps ask of each resource. Imported memory is checked against that now.
fn needs(graph: &Draft<'_>, steps: &[Checked], plan: &Plan) -> Result<Vec<Needs>> {
    let mut all = vec![Needs::default(); graph.resources.len()];
    for (index, (step, placed)) in steps.iter().zip(&plan.steps).enumerate() {
        for (position, operand) in step.op.operands.iter().enumerate() {
            let Some(resource) = operand.resource() else {
                continue;
            };
            let needs = &mut all[resource];
            match placed.lane.api {
                Api::Host => needs.host = true,
                Api::Cuda => needs.cuda = needs.cuda.or(Some(index)),
                Api::Vulkan => {
                    let (buffer, image) =
                        step.facts.usages.get(position).copied().unwrap_or_default();
                    needs.usage = (needs.usage.0 | buffer, needs.usage.1 | image);
                    needs.vulkan = needs.vulkan.or(Some(index));
                }
            }
        }
    }
    for (spec, needs) in graph.resources.iter().zip(&all) {
        if let Origin::Imported(import) = spec.origin {
            needs.check(&graph.imports[import as usize], |step| {
                &steps[step].op.label
            })?;
        }
    }
    Ok(all)
}
