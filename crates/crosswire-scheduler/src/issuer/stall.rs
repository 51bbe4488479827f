//! Finds what a run is waiting for, to explain a time-out.

use std::fmt;

use super::ids::{NodeId, RunId};
use super::run::State;
use super::state::Issuer;
use super::ticket::Clock;
use crate::graph::StepId;
use crate::lanes::Lane;
use crate::plan::BatchId;

/// Why a step has not signalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StallReason {
    /// It is a gate that nobody has opened.
    Gate,
    /// It is a host step that has not returned.
    HostStep,
    /// Its lane's thread is recording or submitting it.
    BeingIssued,
    /// It is ready, and no thread has taken it.
    Queued,
    /// The device has it.
    OnDevice,
}

/// The step at the root of a wait. It may belong to another run, or another pipeline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stall {
    /// The step's lane.
    pub lane: Lane,
    /// The value that the lane has reached. Zero for the host.
    pub reached: u64,
    /// The value that the step will signal, if it has been issued.
    pub awaited: Option<u64>,
    /// The step, or the first of its batch.
    pub step: StepId,
    /// Its run.
    pub run: RunId,
    /// How many runs of its pipeline came before that one, which is how users number runs.
    pub number: u64,
    /// Whether that pipeline is another than the waiting run's.
    pub elsewhere: bool,
    /// Its label.
    pub label: String,
    /// What keeps it.
    pub why: StallReason,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            lane,
            reached,
            label,
            ..
        } = self;
        if !lane.is_host() {
            write!(f, "the {lane} lane stopped at value {reached}: ")?;
        }
        let (kind, state) = match self.why {
            StallReason::Gate => ("gate", "has not been opened"),
            StallReason::HostStep => ("host step", "has not returned"),
            StallReason::BeingIssued => ("step", "or one issued with it has not returned"),
            StallReason::Queued => ("step", "is ready, and waits for a thread"),
            StallReason::OnDevice => ("step", "or one issued with it is still on the device"),
        };
        write!(f, "{kind} {label:?} of run {} ", self.number)?;
        if self.elsewhere {
            f.write_str("of another pipeline ")?;
        }
        f.write_str(state)?;
        self.awaited
            .map_or(Ok(()), |value| write!(f, ", and owes value {value}"))
    }
}

/// The batch at the root of a wait, what keeps it, and the value that it owes if it is issued.
type Root = (NodeId, StallReason, Option<u64>);

impl<E: Clone> Issuer<E> {
    /// What keeps a step, or with `None` a whole run, from completing. `None` if nothing does.
    pub fn stall(&self, run: RunId, step: Option<StepId>) -> Option<Stall> {
        let waiting = self.runs.0.get(&run)?.pipeline;
        let (id, why, awaited) = self.root(run, step)?;
        let run = &self.runs[id.run];
        let step = run.program.first_step(id.batch);
        let placed = &run.program.plan.steps[step.index()];
        Some(Stall {
            lane: placed.lane,
            reached: self.completed.get(placed.lane),
            awaited,
            step,
            run: id.run,
            number: run.number,
            elsewhere: run.pipeline != waiting,
            label: placed.label.clone(),
            why,
        })
    }

    fn root(&self, run: RunId, step: Option<StepId>) -> Option<Root> {
        let state = &self.runs[run];
        let unresolved = state
            .nodes
            .iter()
            .position(|node| node.state != State::Resolved);
        let batch = match (step, unresolved) {
            (Some(step), _) => state.batch_of(step),
            (None, Some(first)) => BatchId(first as u32),
            (None, None) => return self.on_device(state.clock),
        };
        let mut id = NodeId { run, batch };
        while self.runs[id].state == State::Waiting {
            id = self.unresolved_dependency(id)?;
        }

        let run = &self.runs[id.run];
        let lane = run.program.plan.batches[id.batch.index()].lane;
        let (id, why) = match (self.runs[id].state, lane.is_host()) {
            (State::Closed, _) => (id, StallReason::Gate),
            (State::Out, true) => (id, StallReason::HostStep),
            (State::Out, _) => (id, StallReason::BeingIssued),
            (State::Ready, true) => {
                match self
                    .host
                    .running(run.pipeline, run.program.first_step(id.batch))
                {
                    Some(run) => (NodeId { run, ..id }, StallReason::HostStep),
                    None => (id, StallReason::Queued),
                }
            }
            (State::Ready, _) => match self.lanes[lane.index()].out {
                Some(ahead) => (ahead, StallReason::BeingIssued),
                None => (id, StallReason::Queued),
            },
            (State::Held, _) => match self.lanes[lane.index()].out {
                Some(ahead) => (ahead, StallReason::BeingIssued),
                None => return self.on_device(self.issued),
            },
            _ => return self.on_device(self.runs[id].clock),
        };
        Some((id, why, None))
    }

    fn unresolved_dependency(&self, id: NodeId) -> Option<NodeId> {
        let run = &self.runs[id.run];
        let own = run.program.plan.batches[id.batch.index()].waits.iter();
        let earlier = run.leaders.iter().filter(|(batch, _)| *batch == id.batch);
        own.map(|&batch| NodeId { batch, ..id })
            .chain(earlier.map(|&(_, leader)| leader))
            .find(|&other| {
                self.runs.0.contains_key(&other.run) && self.runs[other].state != State::Resolved
            })
    }

    /// Follows waits from `clock` to a submission that waits for nothing.
    fn on_device(&self, clock: Clock) -> Option<Root> {
        let mut lane = self.unreached(clock).next()?.lane();
        loop {
            let oldest = self.lanes[lane.index()].in_flight.front()?;
            match self.unreached(oldest.needs).next() {
                Some(wait) => lane = wait.lane(),
                None => return Some((oldest.first, StallReason::OnDevice, Some(oldest.value))),
            }
        }
    }
}
