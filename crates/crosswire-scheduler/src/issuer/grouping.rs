//! Holds runs back while the GPU is busy, so that they cross together.
//!
//! A pipeline's new runs wait until they are as many as its runs on the compute engine, and half of
//! all that it has lately had in flight. So an idle GPU never waits, and a steady number of runs settles
//! into two equal groups that take turns. Without the second condition, sixteen runs could settle
//! into two groups of six, with four always waiting.
//!
//! Each group costs a round trip however small it is. So a run that comes while its lane is issuing
//! the pipeline's work is judged when that has gone out, and the GPU no longer looks idle.

use super::ids::{NodeId, PipelineId, RunId};
use super::run::State;
use super::state::Issuer;

/// The most runs that a pipeline has lately had in flight. It outlasts moments when the GPU is idle.
#[derive(Default)]
pub(super) struct Peak {
    runs: usize,
    /// How many runs have come since it was last reached.
    age: usize,
}

impl Peak {
    /// Notes how many are in flight with a new run. A peak is forgotten after twice as many runs.
    fn note(&mut self, runs: usize) {
        self.age += 1;
        if runs >= self.runs || self.age > 2 * self.runs {
            *self = Self { runs, age: 0 };
        }
    }
}

impl<E: Clone> Issuer<E> {
    /// The runs that are held for grouping, oldest first.
    pub fn held(&self) -> Vec<RunId> {
        let mut held: Vec<RunId> = self
            .pipelines
            .values()
            .flat_map(|p| &p.held)
            .copied()
            .collect();
        held.sort_unstable();
        held
    }

    /// Holds a ready compute batch of a run that is not admitted.
    pub(super) fn hold(&mut self, id: NodeId) {
        self.runs[id].state = State::Held;
        let run = &mut self.runs[id.run];
        run.held.push(id.batch);
        let (pipeline, lane) = (
            run.pipeline,
            run.program.plan.batches[id.batch.index()].lane,
        );
        if run.held.len() == 1 {
            let state = self.pipeline(pipeline);
            state.held.push(id.run);
            state
                .most_in_flight
                .note(state.held.len() + state.computing);
        }
        let being_issued = self.lanes[lane.index()].out;
        if being_issued.is_none_or(|ahead| self.runs[ahead.run].pipeline != pipeline) {
            self.admit(pipeline);
        }
    }

    /// Takes a run out of the held ones without queueing its batches, which the caller fails.
    pub(super) fn unhold(&mut self, id: RunId) {
        let run = &mut self.runs[id];
        if !std::mem::take(&mut run.held).is_empty() {
            let pipeline = run.pipeline;
            self.pipeline(pipeline).held.retain(|&held| held != id);
        }
    }

    pub(super) fn start_computing(&mut self, id: RunId) {
        let run = &mut self.runs[id];
        run.computing += 1;
        if run.computing == 1 {
            let pipeline = run.pipeline;
            self.pipeline(pipeline).computing += 1;
        }
    }

    pub(super) fn stop_computing(&mut self, id: RunId) {
        let run = &mut self.runs[id];
        run.computing -= 1;
        if run.computing == 0 {
            let pipeline = run.pipeline;
            self.pipeline(pipeline).computing -= 1;
            self.admit(pipeline);
        }
    }

    /// Lets a pipeline's held runs go out, if it is time.
    pub(super) fn admit(&mut self, id: PipelineId) {
        let pipeline = self.pipeline(id);
        let (held, computing) = (pipeline.held.len(), pipeline.computing);
        if computing > 0 && held < computing.max(pipeline.most_in_flight.runs / 2) {
            return;
        }
        for run in std::mem::take(&mut pipeline.held) {
            self.runs[run].admitted = true;
            for batch in std::mem::take(&mut self.runs[run].held) {
                self.enqueue(NodeId { run, batch });
            }
        }
    }
}
