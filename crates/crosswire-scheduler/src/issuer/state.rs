//! All that the issuer knows, and how pipelines, runs and keys come to be forgotten.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::grouping::Peak;
use super::host_queue::HostQueue;
use super::ids::{NodeId, PipelineId, RunId, SharedKey};
use super::lane_state::LaneState;
use super::program::Program;
use super::run::Runs;
use super::ticket::{Clock, Issued};
use super::users::Users;
use crate::intervals::IntervalMap;
use crate::lanes::{Lane, MAX_LANES};
use crate::plan::Plan;

pub(super) struct Pipeline {
    pub(super) program: Arc<Program>,
    /// The runs that are held for grouping.
    pub(super) held: Vec<RunId>,
    /// How many runs have incomplete work on a compute lane.
    pub(super) computing: usize,
    /// The most that have lately been computing or held at once.
    pub(super) most_in_flight: Peak,
    pub(super) submitted: u64,
    pub(super) unfinished: usize,
    pub(super) removed: bool,
}

/// Orders the runs of all pipelines on one GPU. `E` is the executor's error.
///
/// It calls no driver and never blocks. A call costs about as much as the batches it moves.
pub struct Issuer<E> {
    pub(super) pipelines: FxHashMap<PipelineId, Pipeline>,
    pub(super) runs: Runs<E>,
    pub(super) shared: FxHashMap<SharedKey, IntervalMap<Users<E>>>,
    pub(super) table: Vec<Lane>,
    /// By row.
    pub(super) lanes: Vec<LaneState>,
    pub(super) host: HostQueue,
    pub(super) issued: Clock,
    pub(super) completed: Clock,
    /// Batches whose last dependency was resolved during this call.
    pub(super) due: Vec<NodeId>,
    pub(super) resolved: Vec<RunId>,
    pub(super) finished: Vec<RunId>,
    /// Why the device was lost, and what had completed by then.
    pub(super) lost: Option<(E, Clock)>,
    next_pipeline: u64,
    pub(super) next_run: u64,
}

impl<E: Clone> Issuer<E> {
    /// An issuer for plans over this table of lanes, whose timelines all stand at zero.
    ///
    /// # Panics
    /// If the table has over [`MAX_LANES`] lanes, or one that is not in its own row.
    pub fn new(table: &[Lane]) -> Self {
        let in_place = (0..).zip(table).all(|(row, lane)| lane.row == row);
        assert!(in_place && table.len() <= MAX_LANES, "a table of lanes");
        Self {
            pipelines: FxHashMap::default(),
            runs: Runs(FxHashMap::default()),
            shared: FxHashMap::default(),
            table: table.to_vec(),
            lanes: table.iter().map(|_| LaneState::default()).collect(),
            host: HostQueue::default(),
            issued: Clock::default(),
            completed: Clock::default(),
            due: Vec::new(),
            resolved: Vec::new(),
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
            most_in_flight: Peak::default(),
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

    /// Whether [`Issuer::next`], or for the host [`Issuer::next_host`], would give a ticket.
    pub fn has_work(&self, lane: Lane) -> bool {
        match self.lanes.get(lane.index()) {
            Some(lane) => lane.has_work(),
            None => self.host.has_work(),
        }
    }

    /// The runs whose last batch has been issued, run or skipped since the last call.
    pub fn take_resolved(&mut self) -> Vec<RunId> {
        std::mem::take(&mut self.resolved)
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

    /// The values of `clock` that the timelines are not known to have reached.
    pub(super) fn unreached(&self, clock: Clock) -> impl Iterator<Item = Issued> {
        clock.beyond(self.completed, &self.table)
    }

    pub(super) fn pipeline(&mut self, id: PipelineId) -> &mut Pipeline {
        self.pipelines
            .get_mut(&id)
            .expect("a pipeline is not used after its removal")
    }
}
