//! The state machine that decides what may be handed to a driver, and when.
//!
//! A batch is *resolved* once it is issued, done on the host, or skipped. It then carries a clock:
//! the issued values that its dependants have to wait for. A batch goes out only when all its
//! dependencies are resolved, so every wait names a signal that a driver already has.

mod failure;
mod flow;
mod grouping;
mod host;
mod lanes;
mod program;
mod run;
mod shared;
mod stall;
mod status;
mod ticket;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use self::stall::{Stall, StallReason};
pub use self::status::{Cause, RunStatus, Status};
pub use self::ticket::{HostTicket, Issued, Part, Ticket};

use self::host::HostQueue;
use self::lanes::LaneState;
use self::program::Program;
use self::run::{NodeId, Run, Runs, State};
use self::shared::Users;
use self::ticket::Clock;
use crate::graph::{Lane, StepId};
use crate::intervals::IntervalMap;
use crate::plan::{BatchId, Plan};

/// One submission of a pipeline. Ids ascend in submission order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(u64);

impl RunId {
    /// How many runs, of any pipeline, were submitted before this one.
    pub const fn number(self) -> u64 {
        self.0
    }
}

/// A plan that an [`Issuer`] knows. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PipelineId(u64);

/// The executor's name for the memory behind a ring or a persistent resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SharedKey(pub u64);

struct Pipeline {
    program: Arc<Program>,
    /// The runs that are held for grouping.
    held: Vec<RunId>,
    /// How many runs have incomplete work on a compute lane.
    computing: usize,
    submitted: u64,
    unfinished: usize,
    removed: bool,
}

/// Orders the runs of all pipelines on one GPU. `E` is the executor's error.
///
/// It calls no driver and never blocks. A call costs about as much as the batches it moves.
pub struct Issuer<E> {
    pipelines: FxHashMap<PipelineId, Pipeline>,
    runs: Runs<E>,
    shared: FxHashMap<SharedKey, IntervalMap<Users<E>>>,
    lanes: [LaneState; 4],
    host: HostQueue,
    issued: Clock,
    completed: Clock,
    /// Batches whose last dependency was resolved during this call.
    due: Vec<NodeId>,
    finished: Vec<RunId>,
    /// Why the device was lost, and what had completed by then.
    lost: Option<(E, Clock)>,
    next_pipeline: u64,
    next_run: u64,
}

impl<E: Clone> Default for Issuer<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E: Clone> Issuer<E> {
    /// An issuer whose timelines all stand at zero.
    pub fn new() -> Self {
        Self {
            pipelines: FxHashMap::default(),
            runs: Runs(FxHashMap::default()),
            shared: FxHashMap::default(),
            lanes: Default::default(),
            host: HostQueue::default(),
            issued: Clock::default(),
            completed: Clock::default(),
            due: Vec::new(),
            finished: Vec::new(),
            lost: None,
            next_pipeline: 0,
            next_run: 0,
        }
    }

    /// Makes a plan ready to submit.
    pub fn add_pipeline(&mut self, plan: Arc<Plan>) -> PipelineId {
        let id = PipelineId(self.next_pipeline);
        self.next_pipeline += 1;
        let program = Arc::new(Program::new(plan));
        let pipeline = Pipeline {
            program,
            held: Vec::new(),
            computing: 0,
            submitted: 0,
            unfinished: 0,
            removed: false,
        };
        self.pipelines.insert(id, pipeline);
        id
    }

    /// Drops a pipeline. Runs that were submitted carry on.
    pub fn remove_pipeline(&mut self, id: PipelineId) {
        if let Some(pipeline) = self.pipelines.get_mut(&id) {
            pipeline.removed = true;
            if pipeline.unfinished == 0 {
                self.pipelines.remove(&id);
            }
        }
    }

    /// Drops what is known of a shared resource that no later run will use.
    pub fn forget(&mut self, key: SharedKey) {
        self.shared.remove(&key);
    }

    /// Queues a run. `keys` are distinct, and name the resources of [`Plan::shared`] in order.
    ///
    /// # Panics
    /// If the pipeline is gone, or the number of keys is wrong.
    pub fn submit(&mut self, pipeline: PipelineId, keys: &[SharedKey]) -> RunId {
        let state = self.pipeline(pipeline);
        let (program, number) = (state.program.clone(), state.submitted);
        assert_eq!(
            keys.len(),
            program.plan.shared.len(),
            "one key for each shared resource"
        );
        state.submitted += 1;
        state.unfinished += 1;
        let run = RunId(self.next_run);
        self.next_run += 1;
        self.runs
            .0
            .insert(run, Run::new(pipeline, number, program.clone(), keys));

        if let Some((error, _)) = &self.lost {
            self.abandon(run, error.clone());
        }
        self.enter(run, &program, keys);
        let nodes = self.runs[run].nodes.iter().zip((0..).map(BatchId));
        let roots = nodes.filter(|(node, _)| node.pending == 0);
        self.due
            .extend(roots.map(|(_, batch)| NodeId { run, batch }));
        if program.plan.batches.is_empty() {
            self.finish_when_complete(run);
        }
        self.settle();
        run
    }

    /// Opens a gate, even if steps that it follows are not done: its dependants wait for those too.
    /// Does nothing if the gate is already opened or failed, or the run is released.
    pub fn open_gate(&mut self, run: RunId, gate: StepId) {
        if let Some(id) = self.closed_gate(run, gate) {
            self.runs[id].state = State::Waiting;
            self.due.push(id);
            self.settle();
        }
    }

    /// Whether [`Issuer::next`], or for the host [`Issuer::next_host`], would give a ticket.
    pub fn has_work(&self, lane: Lane) -> bool {
        match self.lanes.get(lane.index()) {
            Some(lane) => lane.has_work(),
            None => self.host.has_work(),
        }
    }

    /// The runs that have finished since the last call: every batch is resolved, and all that was
    /// issued is complete. Their memory may be reused.
    pub fn take_finished(&mut self) -> Vec<RunId> {
        std::mem::take(&mut self.finished)
    }

    /// Drops a run's status. An unfinished run carries on, and is still reported when it finishes.
    pub fn release(&mut self, id: RunId) {
        if let Some(run) = self.runs.0.get_mut(&id) {
            run.released = true;
            if run.finished {
                self.runs.0.remove(&id);
            }
        }
    }

    fn closed_gate(&self, run: RunId, gate: StepId) -> Option<NodeId> {
        let batch = self
            .runs
            .0
            .get(&run)?
            .program
            .plan
            .steps
            .get(gate.index())?
            .batch;
        Some(NodeId { run, batch }).filter(|&id| self.runs[id].state == State::Closed)
    }

    fn pipeline(&mut self, id: PipelineId) -> &mut Pipeline {
        self.pipelines
            .get_mut(&id)
            .expect("a pipeline is not used after its removal")
    }
}
