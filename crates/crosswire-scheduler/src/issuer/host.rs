//! Host steps: oldest first, and each closure on one thread at a time.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::flow::Sleeper;
use super::run::{NodeId, State};
use super::status::Cause;
use super::ticket::HostTicket;
use super::{Issuer, PipelineId, RunId};
use crate::graph::StepId;

#[derive(Default)]
pub(super) struct HostQueue {
    closures: FxHashMap<(PipelineId, StepId), Closure>,
    /// The oldest ready run of each closure that is not running.
    eligible: BTreeSet<(RunId, StepId)>,
    pub out: BTreeSet<(RunId, StepId)>,
}

#[derive(Default)]
struct Closure {
    ready: BTreeSet<RunId>,
    running: Option<RunId>,
}

impl HostQueue {
    pub fn has_work(&self) -> bool {
        !self.eligible.is_empty()
    }

    /// The run that has this step's closure, if any.
    pub fn running(&self, pipeline: PipelineId, step: StepId) -> Option<RunId> {
        self.closures.get(&(pipeline, step))?.running
    }

    /// Changes one closure's state, and keeps `eligible` true to it.
    fn edit(&mut self, pipeline: PipelineId, step: StepId, edit: impl FnOnce(&mut Closure)) {
        let closure = self.closures.entry((pipeline, step)).or_default();
        if let Some(&oldest) = closure.ready.first() {
            self.eligible.remove(&(oldest, step));
        }
        edit(closure);
        match (closure.running, closure.ready.first()) {
            (Some(_), _) => {}
            (None, Some(&oldest)) => _ = self.eligible.insert((oldest, step)),
            (None, None) => _ = self.closures.remove(&(pipeline, step)),
        }
    }
}

impl<E: Clone> Issuer<E> {
    /// The oldest host step whose dependencies are complete, and which is not out for another run.
    ///
    /// With `oldest_only`, gives it only if it is older than all that are out. A full pool asks
    /// that way, and starts one more thread if it gets a ticket.
    pub fn next_host(&mut self, oldest_only: bool) -> Option<HostTicket> {
        let (run, step) = *self.host.eligible.first()?;
        if oldest_only && self.host.out.first().is_some_and(|&out| out < (run, step)) {
            return None;
        }
        let (pipeline, batch) = (self.runs[run].pipeline, self.runs[run].batch_of(step));
        self.runs[NodeId { run, batch }].state = State::Out;
        self.host.out.insert((run, step));
        self.host.edit(pipeline, step, |closure| {
            closure.running = closure.ready.pop_first()
        });
        Some(HostTicket {
            run,
            pipeline,
            step,
        })
    }

    /// Takes a host ticket back, with the step's result.
    pub fn finish_host(&mut self, ticket: HostTicket, result: Result<(), E>) {
        let HostTicket {
            run,
            pipeline,
            step,
        } = ticket;
        self.host.out.remove(&(run, step));
        self.host
            .edit(pipeline, step, |closure| closure.running = None);
        let id = NodeId {
            run,
            batch: self.runs[run].batch_of(step),
        };
        if let Err(error) = result {
            self.fail(run, &[id.batch], Cause::Own(error));
        }
        // All that the step waited for is complete, so its dependants need no wait.
        self.runs[id].clock = Default::default();
        self.resolve(id);
        self.settle();
    }

    pub(super) fn queue_when_complete(&mut self, id: NodeId) {
        if self.sleep(self.runs[id].clock, Sleeper::Step(id)) {
            self.runs[id].state = State::Behind;
        } else {
            self.runs[id].state = State::Ready;
            self.edit_closure(id, |closure| _ = closure.ready.insert(id.run));
        }
    }

    pub(super) fn dequeue_host(&mut self, id: NodeId) {
        self.edit_closure(id, |closure| _ = closure.ready.remove(&id.run));
    }

    fn edit_closure(&mut self, id: NodeId, edit: impl FnOnce(&mut Closure)) {
        let run = &self.runs[id.run];
        self.host
            .edit(run.pipeline, run.program.first_step(id.batch), edit);
    }
}
