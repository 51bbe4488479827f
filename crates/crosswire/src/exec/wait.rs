//! The caller's waits, each with a deadline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crosswire_scheduler::{Cause, Issued, Lane, PipelineId, RunId, RunStatus, Status, StepId};
use smallvec::SmallVec;

use super::engine::{Engine, State};
use super::guard::{on_executor, refuse_inside_step};
use super::watcher::HEALTH_INTERVAL;
use crate::backend::Line;
use crate::compile::Outline;
use crate::error::{Error, ErrorKind, Result};

/// What a caller waits for.
#[derive(Clone, Copy)]
pub(crate) enum Until {
    /// One step is complete.
    Step(StepId),
    /// Every step has been handed to a driver, or has run on the host.
    Issued,
    /// Every step is complete.
    Done,
}

/// A time-out too long for the clock is as good as a century.
pub(super) fn deadline(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(100 * 365 * 24 * 3600))
}

/// About a microsecond, in which others can take the lock.
fn pause() {
    (0..32).for_each(|_| std::hint::spin_loop());
}

fn status(state: &State, run: RunId, until: Until) -> RunStatus<Error> {
    let Until::Step(step) = until else {
        return state.issuer.run_status(run);
    };
    match state.issuer.status(run, step) {
        Status::Pending => RunStatus::Pending,
        Status::Issued(signal) => RunStatus::Issued(SmallVec::from_slice(&[signal])),
        Status::Done => RunStatus::Done,
        Status::Failed(cause) => RunStatus::Failed(cause),
    }
}

fn explain(cause: Cause<Error>, outline: &Outline) -> Error {
    match cause {
        Cause::Own(error) => error,
        Cause::Poisoned {
            reader,
            resource,
            by,
        } => {
            let name = &outline.resources[resource.index()];
            let message = format!(
                "it reads {name:?}, which an earlier run should have written before it failed: {by}\n\
                 help: write {name:?} again"
            );
            Error::new(ErrorKind::StepFailed, message)
                .in_step(&outline.plan.steps[reader.index()].label)
        }
    }
}

impl Engine {
    /// Waits for a run. With [`Until::Issued`], gives the signals that are still to come.
    pub fn wait(
        self: &Arc<Self>,
        run: RunId,
        outline: &Outline,
        until: Until,
        timeout: Duration,
    ) -> Result<SmallVec<[Issued; 4]>> {
        refuse_inside_step()?;
        let deadline = deadline(timeout);
        let spin_until = Instant::now() + self.spin.min(timeout);
        let mut state = self.state.lock();
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match status(&state, run, until) {
                RunStatus::Done => break,
                RunStatus::Failed(cause) => return Err(explain(cause, outline)),
                RunStatus::Issued(signals) if matches!(until, Until::Issued) => return Ok(signals),
                // Waiting on the semaphore here saves being woken by its watcher.
                RunStatus::Issued(signals) if !signals.is_empty() && state.lost.is_none() => {
                    drop(state);
                    let came = signals.iter().all(|&signal| {
                        self.spin_for(signal, spin_until);
                        self.follow(signal, left.min(HEALTH_INTERVAL))
                    });
                    state = self.state.lock();
                    if came {
                        continue;
                    }
                }
                // A run is usually issued sooner than this thread could be woken.
                _ if Instant::now() < spin_until => {
                    drop(state);
                    pause();
                    state = self.state.lock();
                }
                _ => drop(self.changed.wait_until(&mut state, deadline)),
            }
            if left.is_zero() {
                let step = if let Until::Step(step) = until {
                    Some(step)
                } else {
                    None
                };
                let stall = state
                    .issuer
                    .stall(run, step)
                    .map(|stall| format!(": {stall}"))
                    .unwrap_or_default();
                return Err(Error::new(
                    ErrorKind::TimedOut,
                    format!("timed out after {timeout:?}{stall}"),
                ));
            }
        }
        drop(state);
        self.backend.check_validation().map(|()| SmallVec::new())
    }

    /// Polls a timeline until it has reached a signal, or until `end`.
    fn spin_for(&self, signal: Issued, end: Instant) {
        let timeline = self.backend.timeline(Line::Lane(signal.lane()));
        while Instant::now() < end && timeline.value().is_ok_and(|value| value < signal.value()) {
            pause();
        }
    }

    /// Whether a run has finished or failed.
    pub fn is_settled(&self, run: RunId) -> bool {
        matches!(
            self.state.lock().issuer.run_status(run),
            RunStatus::Done | RunStatus::Failed(_)
        )
    }

    /// Waits for all that has been issued so far, and says whether it finished in time.
    pub fn wait_issued(&self) -> Result<bool> {
        let deadline = deadline(self.backend.timeout);
        let mut state = self.state.lock();
        let issued = Lane::GPU.map(|lane| (lane, state.issuer.issued(lane)));
        while issued
            .iter()
            .any(|&(lane, value)| state.issuer.completed(lane) < value)
        {
            if self.changed.wait_until(&mut state, deadline).timed_out() {
                return Ok(false);
            }
        }
        state
            .lost
            .as_ref()
            .map_or(Ok(true), |error| Err(error.clone()))
    }

    /// Fails a pipeline's unopened gates, and lets its runs drain until the deadline.
    pub fn close_pipeline(self: &Arc<Self>, id: PipelineId, outline: &Outline, timeout: Duration) {
        let mut state = self.state.lock();
        let runs = state
            .runs
            .iter()
            .filter(|(_, run)| run.pipeline == id && run.data.is_some());
        for run in runs.map(|(&run, _)| run).collect::<Vec<_>>() {
            for &gate in &outline.gates {
                let error = Error::new(
                    ErrorKind::StepFailed,
                    "the pipeline was dropped before this gate was opened",
                );
                state.issuer.fail_gate(
                    run,
                    gate,
                    error.in_step(&outline.plan.steps[gate.index()].label),
                );
            }
        }
        self.settle(&mut state);
        let deadline = deadline(timeout);
        while !on_executor() && (state.pipelines[&id].unfinished > 0 || !state.pool.is_clean()) {
            if self.changed.wait_until(&mut state, deadline).timed_out() {
                break;
            }
        }
        match state.pipelines.get_mut(&id) {
            Some(pipeline) if pipeline.unfinished > 0 => {
                (pipeline.abandoned, pipeline.overdue) = (true, !on_executor());
                if !on_executor() {
                    let runs = pipeline.unfinished;
                    drop(state);
                    tracing::warn!(
                        runs,
                        "a pipeline did not drain within {timeout:?}; its memory is kept until it does"
                    );
                }
            }
            _ => {
                let pipeline = state.remove_pipeline(id);
                drop(state);
                drop(pipeline);
            }
        }
    }
}
