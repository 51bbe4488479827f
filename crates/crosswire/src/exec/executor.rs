//! The executor's entry points for pipelines and runs, and acting on each change of its state.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crosswire_scheduler::{Api, PipelineId, RunId, SharedKey, StepId};

use super::bell::Bell;
use super::failure::Failure;
use super::state::{Listener, Milestone, PipelineState, RunState, State};
use super::sync::{Condvar, Mutex};
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::lane::{Executable, Frame, RunData};
use crate::trace::Recording;

pub(crate) struct Executor {
    pub(super) state: Mutex<State>,
    /// Tells callers who wait that the state has changed.
    pub(super) changed: Condvar,
    /// By row, the thread that issues each lane's work, and the one that watches its timeline.
    pub(super) issuers: Vec<Bell>,
    pub(super) watchers: Vec<Bell>,
    /// How long a lane's thread, or a caller who waits, polls before it sleeps.
    pub(super) spin: Duration,
    pub device: Arc<Device>,
}

impl Executor {
    /// Changes the state, then acts on whatever the change has made possible.
    pub(super) fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.settle(&mut state);
        result
    }

    pub(super) fn settle(self: &Arc<Self>, state: &mut State) {
        state
            .issuer
            .take_resolved()
            .into_iter()
            .for_each(|run| state.announce(run));
        for run in state.issuer.take_finished() {
            // The streams' threads may have gone to sleep behind this run, and the next will need them.
            let lanes = state.runs[&run].outline.urgent_lanes();
            for lane in lanes.filter(|lane| lane.api == Api::Cuda && !self.spin.is_zero()) {
                self.issuers[lane.index()].ring();
            }
            state.retire(run);
        }
        while let Some(key) = self.device.dropped_keys.pop() {
            state.issuer.forget(SharedKey(key));
        }
        while let Some((pipeline, error)) = state.discarded.pop() {
            state.pool.discard(pipeline, error);
        }
        for &lane in &self.device.lanes.table {
            if state.issuer.has_work(lane) || state.should_exit() {
                self.issuers[lane.index()].ring();
            }
            if state.issuer.watch(lane).is_some() || state.should_exit() {
                self.watchers[lane.index()].ring();
            }
        }
        if let Some(trace) = &state.trace {
            trace.held(&state.issuer.held());
        }
        self.dispatch(state);
        self.changed.notify_all();
    }

    /// `ring_keys` are forgotten with the pipeline, and `frame` serves its first run.
    pub fn add_pipeline(
        &self,
        executable: Arc<Executable>,
        ring_keys: Vec<SharedKey>,
        frame: Frame,
    ) -> PipelineId {
        let plan = executable.outline.plan.clone();
        let pipeline = PipelineState {
            executable,
            ring_keys,
            free: vec![Arc::new(frame)],
            queued: 0,
            unfinished: 0,
            submitted: 0,
            last_progress: Instant::now(),
            abandoned: false,
        };
        let mut state = self.state.lock();
        let id = state.issuer.add_pipeline(plan);
        state.pipelines.insert(id, pipeline);
        id
    }

    /// Takes a place in a pipeline's queue, with a frame if one is free.
    pub fn reserve(&self, id: PipelineId, most: usize) -> Result<Option<Arc<Frame>>> {
        let mut state = self.state.lock();
        if let Some(error) = &state.lost {
            return Err(error.clone());
        }
        let pipeline = state.pipeline(id);
        if pipeline.queued >= most {
            let message = format!(
                "the pipeline already has {most} runs that are unfinished or still held\n\
                 help: wait for and drop earlier runs, use `stream`, or raise `Options::max_runs`"
            );
            return Err(Error::new(ErrorKind::QueueFull, message));
        }
        pipeline.queued += 1;
        // These threads will be needed in a moment, and wake while the run is being queued.
        for lane in pipeline.executable.outline.urgent_lanes() {
            self.issuers[lane.index()].ring();
        }
        Ok(pipeline.free.pop())
    }

    /// Gives back a place that [`Executor::reserve`] took.
    pub fn unreserve(&self, id: PipelineId, frame: Option<Arc<Frame>>) {
        let mut state = self.state.lock();
        let pipeline = state.pipeline(id);
        pipeline.queued -= 1;
        pipeline.free.extend(frame);
    }

    /// Queues a run in a reserved place. Gives its identity, and its number within its pipeline.
    pub fn submit(
        self: &Arc<Self>,
        id: PipelineId,
        keys: &[SharedKey],
        mut data: RunData,
    ) -> (RunId, u64) {
        self.update(|state| {
            let pipeline = state.pipeline(id);
            let (outline, number) = (pipeline.executable.outline.clone(), pipeline.submitted);
            pipeline.submitted += 1;
            pipeline.unfinished += 1;
            pipeline.last_progress = Instant::now();
            state.unfinished += 1;
            data.bindings.number = number;
            let run = state.issuer.submit(id, keys);
            let entry = RunState {
                pipeline: id,
                outline,
                frame: data.frame.clone(),
                data: Some(Arc::new(data)),
                has_handle: true,
                listeners: Vec::new(),
            };
            state.runs.insert(run, entry);
            if let Some(trace) = &state.trace {
                trace.submitted(run, number);
            }
            (run, number)
        })
    }

    /// Opens a gate, or with an error fails it.
    pub fn decide_gate(
        self: &Arc<Self>,
        run: RunId,
        gate: StepId,
        label: &str,
        failure: Option<Error>,
    ) {
        self.update(|state| match failure {
            Some(error) => drop(state.issuer.fail_gate(run, gate, Failure::plain(error))),
            None => {
                if let Some(trace) = &state.trace {
                    trace.opened(run, label);
                }
                state.issuer.open_gate(run, gate);
            }
        });
    }

    /// Has a worker call `listener` once a run, whose handle is held, has reached a milestone.
    pub fn listen(self: &Arc<Self>, id: RunId, milestone: Milestone, listener: Listener) {
        self.update(|state| {
            let run = state
                .runs
                .get_mut(&id)
                .expect("a run is kept while it has a handle");
            run.listeners.push((milestone, listener));
            let pipeline = run.pipeline;
            state.announce(id);
            state.note_progress(pipeline);
        });
    }

    /// Notes that a run's handle has gone.
    pub fn release(self: &Arc<Self>, id: RunId) {
        let frame = self.update(|state| {
            let run = state.runs.get_mut(&id)?;
            run.has_handle = false;
            run.data.is_none().then(|| state.recycle(id))?
        });
        drop(frame);
    }

    /// Starts or stops a trace, and gives the one that was running.
    pub fn set_trace(&self, trace: Option<Arc<Recording>>) -> Option<Arc<Recording>> {
        let mut state = self.state.lock();
        match trace {
            Some(_) if state.trace.is_some() => state.trace.clone(),
            trace => std::mem::replace(&mut state.trace, trace),
        }
    }
}
