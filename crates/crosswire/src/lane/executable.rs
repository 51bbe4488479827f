//! A graph that is ready to run: its plan, and each step in the one form that its lane takes.

use std::ops::Range;
use std::sync::Arc;

use crosswire_scheduler::{Api, BatchId, Lane, Plan, StepId};

use super::cuda::StageReplay;
use super::{CudaForm, HostForm, VulkanForm};
use crate::device::{Needs, Stored};
use crate::ir::{InputSpec, Op, ResourceSpec};

/// What a step does, in the terms of one kind of lane.
pub(crate) enum Form {
    Vulkan(VulkanForm),
    Cuda(CudaForm),
    Host(HostForm),
}

pub(crate) struct Step {
    pub op: Op,
    pub form: Form,
}

/// A planned graph. Its steps are the lowered ones, numbered as the plan numbers them.
pub(crate) struct Executable {
    pub outline: Arc<Outline>,
    pub resources: Vec<ResourceSpec>,
    /// The memory that the graph has imported.
    pub imports: Vec<Arc<Stored>>,
    /// What the steps ask of each resource's memory.
    pub needs: Vec<Needs>,
    pub inputs: Vec<InputSpec>,
    pub steps: Vec<Step>,
    pub replay: Replay,
}

/// What the lanes have worked out about replaying a graph. By default, nothing is replayed.
#[derive(Default)]
pub(crate) struct Replay {
    /// By batch, the inputs that its Vulkan commands depend on, if they can be submitted again.
    pub(super) recorded_for: Vec<Option<Vec<u32>>>,
    /// By stage, how it replays as CUDA graphs.
    pub(super) stages: Vec<Option<StageReplay>>,
}

/// The part of a planned graph that holds no closure, which a run keeps after its pipeline.
#[derive(Debug)]
pub(crate) struct Outline {
    pub graph: u64,
    pub plan: Arc<Plan>,
    /// For each declared step, the lowered steps with which it ends.
    pub ends: Vec<Range<u32>>,
    pub gates: Vec<StepId>,
    /// The labels of the resources.
    pub resources: Vec<String>,
    pub warnings: Vec<String>,
    /// How many kernels run in Vulkan.
    pub inlined: usize,
    /// How many shaders, copies and fills run on the CUDA stream.
    pub translated: usize,
    /// The GPU lanes that it uses.
    pub lanes: Vec<Lane>,
}

impl Outline {
    pub fn label(&self, step: StepId) -> &str {
        &self.plan.steps[step.index()].label
    }

    /// The lanes whose threads are worth waking ahead of a run: those that compute, and its first.
    pub fn urgent_lanes(&self) -> impl Iterator<Item = &Lane> {
        let first = self.plan.batches.first().map(|batch| batch.lane);
        (self.lanes.iter()).filter(move |&&lane| lane.computes() || first == Some(lane))
    }

    pub fn uses(&self, api: Api) -> bool {
        self.lanes.iter().any(|lane| lane.api == api)
    }
}

impl Executable {
    /// Has command buffers recorded once, and CUDA work captured as graphs, wherever they can be.
    pub fn plan_replay(&mut self) {
        let plan = &self.outline.plan;
        let batches = (0..plan.batches.len() as u32).map(BatchId);
        self.replay = Replay {
            recorded_for: batches
                .map(|batch| super::vulkan::recorded_for(self, batch))
                .collect(),
            stages: plan
                .stages
                .iter()
                .map(|stage| StageReplay::plan(self, stage))
                .collect(),
        };
    }

    pub(super) fn steps_of(&self, batch: BatchId) -> impl Iterator<Item = &Step> {
        let steps = self.outline.plan.batches[batch.index()].steps();
        steps.map(|step| &self.steps[step.index()])
    }
}
