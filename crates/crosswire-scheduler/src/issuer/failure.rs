//! Spreads failures. A batch is marked at once, and skipped when its dependencies are resolved.

use super::run::{NodeId, State};
use super::status::Cause;
use super::{Issuer, RunId};
use crate::graph::{Lane, StepId};
use crate::plan::BatchId;

impl<E: Clone> Issuer<E> {
    /// Fails a gate. Does nothing if it is already opened or failed, or the run is released.
    pub fn fail_gate(&mut self, run: RunId, gate: StepId, error: E) {
        if let Some(id) = self.closed_gate(run, gate) {
            self.fail(run, &[id.batch], Cause::Own(error));
            self.settle();
        }
    }

    /// Fails all of a run that has not been handed out. What has been carries on.
    pub fn cancel(&mut self, run: RunId, error: E) {
        if self.runs.0.contains_key(&run) {
            self.fail_unissued(run, error);
            self.settle();
        }
    }

    /// Reports that the device is lost. Every unfinished run fails, and so does every later one.
    /// They finish once [`Issuer::progress`] has reported the values that were issued.
    pub fn lose(&mut self, error: E) {
        if self.lost.is_some() {
            return;
        }
        self.lost = Some((error.clone(), self.completed));
        let unfinished = self.runs.0.iter().filter(|(_, run)| !run.finished);
        let mut unfinished: Vec<RunId> = unfinished.map(|(&id, _)| id).collect();
        // Newest first, so that each run reports the loss and not a poisoned resource.
        unfinished.sort_unstable_by(|a, b| b.cmp(a));
        for run in unfinished {
            self.abandon(run, error.clone());
        }
        self.settle();
    }

    /// Fails a run even if all of it has been handed out.
    pub(super) fn abandon(&mut self, run: RunId, error: E) {
        self.fail_unissued(run, error.clone());
        self.runs[run].causes.push(Cause::Own(error));
    }

    fn fail_unissued(&mut self, run: RunId, error: E) {
        self.unhold(run);
        let nodes = self.runs[run].nodes.iter().zip((0..).map(BatchId));
        let unissued =
            nodes.filter(|(node, _)| !matches!(node.state, State::Out | State::Resolved));
        let unissued: Vec<BatchId> = unissued.map(|(_, batch)| batch).collect();
        for &batch in &unissued {
            let id = NodeId { run, batch };
            match (
                self.runs[id].state,
                self.runs[run].program.plan.batches[batch.index()].lane,
            ) {
                (State::Closed, _) => continue,
                (State::Ready, Lane::Host) => self.dequeue_host(id),
                (State::Ready, _) => self.dequeue(id),
                _ => {}
            }
            self.runs[id].state = State::Waiting;
        }
        if !unissued.is_empty() {
            self.fail(run, &unissued, Cause::Own(error));
        }
    }

    /// Marks batches as failed, with their dependants, their run's closed gates, and the batches of
    /// later runs that read persistent data from any of these. None of them may be queued or held.
    pub(super) fn fail(&mut self, run: RunId, batches: &[BatchId], cause: Cause<E>) {
        let mut work = vec![(run, batches.to_vec(), cause)];
        while let Some((id, mut batches, cause)) = work.pop() {
            let run = &mut self.runs[id];
            if run.causes.is_empty() {
                let gates = run.program.gates.iter();
                batches.extend(gates.filter(|gate| run.nodes[gate.index()].state == State::Closed));
            }
            let failure = run.causes.len() as u32;
            let mut marked = false;
            while let Some(batch) = batches.pop() {
                let node = &mut run.nodes[batch.index()];
                if node.failure.is_some() {
                    continue;
                }
                node.failure = Some(failure);
                marked = true;
                if node.state == State::Closed {
                    node.state = State::Waiting;
                }
                self.due.push(NodeId { run: id, batch });
                batches.extend(&run.program.dependants[batch.index()]);
                for follower in run.followers.get(&batch).into_iter().flatten() {
                    if let Some((reader, resource)) = follower.reads {
                        let poisoned = Cause::Poisoned {
                            reader,
                            resource,
                            by: cause.error().clone(),
                        };
                        work.push((follower.node.run, vec![follower.node.batch], poisoned));
                    }
                }
            }
            if marked {
                run.causes.push(cause);
            }
        }
    }
}
