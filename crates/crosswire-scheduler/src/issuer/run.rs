//! The state of one run, and of each of its batches.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cause::Cause;
use super::ids::{NodeId, PipelineId, RunId, SharedKey};
use super::program::Program;
use super::ticket::Clock;
use crate::graph::{ResourceId, StepId};
use crate::plan::BatchId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// A gate that is neither opened nor failed.
    Closed,
    /// Has unresolved dependencies.
    Waiting,
    /// A host step whose dependencies are issued, but not complete.
    Behind,
    /// Ready, but its run is held for grouping.
    Held,
    /// In a queue.
    Ready,
    /// In a ticket.
    Out,
    /// Issued, done or skipped: its dependants no longer wait on the host for it.
    Resolved,
}

pub(super) struct Node {
    pub state: State,
    /// The dependencies that are not resolved.
    pub pending: u32,
    /// How many of those are in the ticket that is being put together.
    pub fused: u32,
    /// A position in the run's causes.
    pub failure: Option<u32>,
    /// Until it is resolved, what it has to wait for. From then on, what its dependants have to.
    pub clock: Clock,
}

/// A batch of a later run that waits for one of this run.
#[derive(Clone, Copy)]
pub(super) struct Follower {
    pub node: NodeId,
    /// The persistent data that it reads from that batch, if any.
    pub reads: Option<(StepId, ResourceId)>,
}

pub(super) struct Run<E> {
    pub pipeline: PipelineId,
    /// How many runs of its pipeline came before it.
    pub number: u64,
    pub program: Arc<Program>,
    pub keys: Vec<SharedKey>,
    pub nodes: Vec<Node>,
    pub followers: FxHashMap<BatchId, SmallVec<[Follower; 2]>>,
    /// The batches of earlier runs that each batch had to wait for.
    pub leaders: Vec<(BatchId, NodeId)>,
    /// Why its batches failed. The first is reported for the run as a whole.
    pub causes: Vec<Cause<E>>,
    pub unresolved: usize,
    /// The join of the resolved batches' clocks.
    pub clock: Clock,
    /// Whether its compute batches may go out.
    pub admitted: bool,
    /// The ready batches that wait for that.
    pub held: Vec<BatchId>,
    /// Its incomplete submissions on the compute lanes.
    pub computing: u32,
    pub finished: bool,
    pub released: bool,
}

impl<E> Run<E> {
    pub fn new(
        pipeline: PipelineId,
        number: u64,
        program: Arc<Program>,
        keys: &[SharedKey],
    ) -> Self {
        let plan = &program.plan;
        let nodes = plan.batches.iter().map(|batch| Node {
            state: if batch.gate {
                State::Closed
            } else {
                State::Waiting
            },
            pending: batch.waits.len() as u32,
            fused: 0,
            failure: None,
            clock: Clock::default(),
        });
        Self {
            pipeline,
            number,
            keys: keys.to_vec(),
            nodes: nodes.collect(),
            followers: FxHashMap::default(),
            leaders: Vec::new(),
            causes: Vec::new(),
            unresolved: plan.batches.len(),
            clock: Clock::default(),
            admitted: !plan.group_runs || plan.crossings == 0,
            held: Vec::new(),
            computing: 0,
            finished: false,
            released: false,
            program,
        }
    }

    pub fn failure(&self, batch: BatchId) -> Option<&Cause<E>> {
        self.nodes[batch.index()]
            .failure
            .map(|cause| &self.causes[cause as usize])
    }

    pub fn batch_of(&self, step: StepId) -> BatchId {
        self.program.plan.steps[step.index()].batch
    }
}

/// The runs that have not been released.
pub(super) struct Runs<E>(pub FxHashMap<RunId, Run<E>>);

const RELEASED: &str = "a run is not used after its release";

impl<E> Index<RunId> for Runs<E> {
    type Output = Run<E>;

    fn index(&self, run: RunId) -> &Run<E> {
        self.0.get(&run).expect(RELEASED)
    }
}

impl<E> IndexMut<RunId> for Runs<E> {
    fn index_mut(&mut self, run: RunId) -> &mut Run<E> {
        self.0.get_mut(&run).expect(RELEASED)
    }
}

impl<E> Index<NodeId> for Runs<E> {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self[id.run].nodes[id.batch.index()]
    }
}

impl<E> IndexMut<NodeId> for Runs<E> {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self[id.run].nodes[id.batch.index()]
    }
}
