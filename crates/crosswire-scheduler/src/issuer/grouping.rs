//! Holds runs back while the GPU is busy, so that they cross together.
//!
//! A pipeline's new runs wait until they are as many as its runs on the compute engine, and half of
//! all that it has lately had in flight. So an idle GPU never waits, and a steady number of runs settles
//! into two equal groups that take turns. Without the second condition, sixteen runs could settle
//! into two groups of six, with four always waiting.

use super::ids::{NodeId, PipelineId, RunId};
use super::run::State;
use super::state::Issuer;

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
        let pipeline = run.pipeline;
        if run.held.len() == 1 {
            self.pipeline(pipeline).held.push(id.run);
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
            let state = self.pipeline(pipeline);
            state.computing -= 1;
            if state.computing == 0 {
                state.most_in_flight = [0, state.most_in_flight[0]];
            }
            self.admit(pipeline);
        }
    }

    fn admit(&mut self, id: PipelineId) {
        let pipeline = self.pipeline(id);
        let (held, computing) = (pipeline.held.len(), pipeline.computing);
        let [now, before] = &mut pipeline.most_in_flight;
        *now = (*now).max(held + computing);
        if computing > 0 && held < computing.max((*now).max(*before) / 2) {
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
