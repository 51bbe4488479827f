//! The state that the executor's threads share, and the life of pipelines and runs in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crosswire_scheduler::{Issuer, Lane, PipelineId, RunId, SharedKey};

use super::bell::Bell;
use super::pool::Pool;
use super::sync::{Condvar, Mutex, MutexGuard};
use super::{After, Frame, RunData, Shared};
use crate::backend::{Backend, Ledger};
use crate::compile::Compiled;
use crate::decl::Held;
use crate::error::{Error, ErrorKind, Result};
use crate::trace::Recording;
use crate::view::Bindings;

pub(crate) struct Engine {
    pub(super) state: Mutex<State>,
    /// Tells callers who wait that the state has changed.
    pub(super) changed: Condvar,
    /// By lane.
    pub(super) issuers: [Bell; 4],
    pub(super) watchers: [Bell; 4],
    /// How long a lane's thread, or a caller who waits, polls before it sleeps.
    pub(super) spin: Duration,
    pub backend: Backend,
}

pub(super) struct State {
    pub issuer: Issuer<Error>,
    pub pipelines: HashMap<PipelineId, PipelineState>,
    pub runs: HashMap<RunId, RunState>,
    pub unfinished: usize,
    /// The errors of failed steps hold the user's own, so they are dropped outside the lock too.
    pub errors: Vec<Error>,
    pub pool: Pool,
    pub trace: Option<Arc<Recording>>,
    /// Why the `Gpu` is lost.
    pub lost: Option<Error>,
    /// Whether Vulkan's side is lost, and whether CUDA's is.
    pub dead: [bool; 2],
    /// Whether the last handle to the `Gpu` has gone.
    pub closing: bool,
}

pub(super) struct PipelineState {
    pub compiled: Arc<Compiled>,
    ring_keys: Vec<SharedKey>,
    /// The lanes that its runs use.
    lanes: Vec<Lane>,
    free: Vec<Arc<Frame>>,
    /// Runs that are being submitted, are unfinished, or whose handle is still held.
    queued: usize,
    pub unfinished: usize,
    submitted: u64,
    /// Whether its handle has gone and nobody is waiting for its runs.
    pub abandoned: bool,
    /// Whether its runs outlasted the deadline when it was dropped.
    pub overdue: bool,
}

pub(super) struct RunState {
    pub pipeline: PipelineId,
    /// Until it has finished.
    pub data: Option<Arc<RunData>>,
    frame: Arc<Frame>,
    has_handle: bool,
}

impl State {
    pub fn new(pool: Pool) -> Self {
        Self {
            issuer: Issuer::new(),
            pipelines: HashMap::new(),
            runs: HashMap::new(),
            unfinished: 0,
            errors: Vec::new(),
            pool,
            trace: None,
            lost: None,
            dead: [false; 2],
            closing: false,
        }
    }

    pub fn should_exit(&self) -> bool {
        self.closing && self.unfinished == 0
    }

    /// What issuing a step of an unfinished run takes.
    pub fn job(&self, run: RunId) -> (Arc<Compiled>, Arc<RunData>) {
        let run = &self.runs[&run];
        let data = run
            .data
            .clone()
            .expect("a run with work to issue has not finished");
        (self.pipelines[&run.pipeline].compiled.clone(), data)
    }

    pub fn remove_pipeline(&mut self, id: PipelineId) -> Option<PipelineState> {
        let pipeline = self.pipelines.remove(&id)?;
        self.issuer.remove_pipeline(id);
        pipeline
            .ring_keys
            .iter()
            .for_each(|&key| self.issuer.forget(key));
        Some(pipeline)
    }

    fn retire(&mut self, id: RunId) {
        let run = self
            .runs
            .get_mut(&id)
            .expect("a run is kept until it has finished");
        let (pipeline, has_handle) = (run.pipeline, run.has_handle);
        if let Some(data) = run.data.take().filter(|data| data.has_destructors()) {
            self.pool.garbage.push(Box::new(data));
        }
        if let Some(trace) = &self.trace {
            trace.finished(id);
        }
        self.unfinished -= 1;
        if !has_handle {
            self.recycle(id);
        }
        if let Some(state) = self.pipelines.get_mut(&pipeline) {
            state.unfinished -= 1;
            if state.abandoned && state.unfinished == 0 {
                let garbage = self.remove_pipeline(pipeline);
                self.pool.garbage.push(Box::new(garbage));
            }
        }
    }

    /// Frees the place of a run that has finished and has no handle. Gives back its frame if its
    /// pipeline has gone.
    fn recycle(&mut self, id: RunId) -> Option<Arc<Frame>> {
        let run = self.runs.remove(&id)?;
        self.issuer.release(id);
        let Some(pipeline) = self.pipelines.get_mut(&run.pipeline) else {
            return Some(run.frame);
        };
        pipeline.queued -= 1;
        pipeline.free.push(run.frame);
        None
    }
}

impl Engine {
    /// Changes the state, then acts on whatever the change has made possible.
    pub(super) fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.settle(&mut state);
        result
    }

    pub(super) fn settle(self: &Arc<Self>, state: &mut MutexGuard<'_, State>) {
        for run in state.issuer.take_finished() {
            state.retire(run);
        }
        let unused = state
            .errors
            .extract_if(.., |error| error.is_last_handle())
            .collect::<Vec<_>>();
        if !unused.is_empty() {
            state.pool.garbage.push(Box::new(unused));
        }
        for lane in Lane::GPU {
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

    pub fn add_pipeline(
        &self,
        compiled: Arc<Compiled>,
        shared: &Shared,
        frame: Frame,
    ) -> PipelineId {
        let plan = compiled.outline.plan.clone();
        let lanes = Lane::GPU
            .into_iter()
            .filter(|&lane| plan.stages.iter().any(|stage| stage.lane == lane))
            .collect();
        let pipeline = PipelineState {
            ring_keys: shared.ring_keys(&compiled).collect(),
            compiled,
            lanes,
            free: vec![Arc::new(frame)],
            queued: 0,
            unfinished: 0,
            submitted: 0,
            abandoned: false,
            overdue: false,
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
        let pipeline = state
            .pipelines
            .get_mut(&id)
            .expect("a pipeline is kept while it has a handle");
        if pipeline.queued >= most {
            let message = format!(
                "the pipeline already has {most} runs that are unfinished or still held\n\
                 help: wait for and drop earlier runs, use `stream`, or raise `Options::max_runs`"
            );
            return Err(Error::new(ErrorKind::QueueFull, message));
        }
        pipeline.queued += 1;
        // These threads will be needed in a moment, and wake while the run is being queued.
        for lane in pipeline.lanes.iter().filter(|lane| lane.computes()) {
            self.issuers[lane.index()].ring();
        }
        Ok(pipeline.free.pop())
    }

    /// Gives back a place that [`Engine::reserve`] took.
    pub fn unreserve(&self, id: PipelineId, frame: Option<Arc<Frame>>) {
        let mut state = self.state.lock();
        let pipeline = state
            .pipelines
            .get_mut(&id)
            .expect("a pipeline is kept while it has a handle");
        pipeline.queued -= 1;
        pipeline.free.extend(frame);
    }

    /// Queues a run in a reserved place. Gives its identity, and its number within its pipeline.
    pub fn submit(
        self: &Arc<Self>,
        id: PipelineId,
        frame: Arc<Frame>,
        keys: &[SharedKey],
        values: Vec<Held>,
        after: After,
    ) -> (RunId, u64) {
        self.update(|state| {
            let pipeline = state
                .pipelines
                .get_mut(&id)
                .expect("a pipeline is kept while it has a handle");
            let (graph, number) = (pipeline.compiled.outline.graph, pipeline.submitted);
            pipeline.submitted += 1;
            pipeline.unfinished += 1;
            state.unfinished += 1;
            let run = state.issuer.submit(id, keys);
            let data = Some(Arc::new(RunData {
                frame: frame.clone(),
                bindings: Bindings {
                    graph,
                    number,
                    places: frame.places.clone(),
                    values,
                },
                after,
            }));
            state.runs.insert(
                run,
                RunState {
                    pipeline: id,
                    data,
                    frame,
                    has_handle: true,
                },
            );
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
        gate: crosswire_scheduler::StepId,
        label: &str,
        failure: Option<Error>,
    ) {
        self.update(|state| match failure {
            Some(error) => state.issuer.fail_gate(run, gate, error),
            None => {
                if let Some(trace) = &state.trace {
                    trace.opened(run, label);
                }
                state.issuer.open_gate(run, gate);
            }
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

impl Ledger for Engine {
    fn backend(&self) -> &Backend {
        &self.backend
    }

    fn forget(&self, key: u64) {
        self.state.lock().issuer.forget(SharedKey(key));
    }
}
