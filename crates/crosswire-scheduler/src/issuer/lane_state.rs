//! What one GPU lane has ready, has issued, and is awaited for.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use super::ids::{NodeId, PipelineId, RunId};
use super::ticket::Clock;

#[derive(Default)]
pub(super) struct LaneState {
    pub ready: BTreeSet<NodeId>,
    /// The same batches, by pipeline and stage.
    pub by_stage: BTreeSet<(PipelineId, u32, NodeId)>,
    /// The first batch of the ticket that is out.
    pub out: Option<NodeId>,
    /// What the lane's submissions have waited for.
    pub waited: Clock,
    /// The incomplete parts, oldest first.
    pub in_flight: VecDeque<InFlight>,
    /// The incomplete values that the host may come to wait for, ascending.
    pub marks: VecDeque<u64>,
    pub sleepers: BinaryHeap<Reverse<(u64, Sleeper)>>,
}

pub(super) struct InFlight {
    pub value: u64,
    pub first: NodeId,
    pub needs: Clock,
}

impl LaneState {
    pub fn has_work(&self) -> bool {
        self.out.is_none() && !self.ready.is_empty()
    }
}

/// Something on the host that waits for a timeline value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sleeper {
    Step(NodeId),
    Run(RunId),
}
