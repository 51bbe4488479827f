//! The caller's waits, each with a deadline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crosswire_scheduler::{Issued, RunId, RunStatus, Status, StepId};
use smallvec::SmallVec;

use super::Executor;
use super::failure::{Failure, explain};
use super::role::refuse_inside_step;
use super::state::State;
use super::watcher::HEALTH_INTERVAL;
use crate::device::pause;
use crate::error::{Error, Result};

/// What a caller waits for. All but the last end at the first failure.
#[derive(Clone, Copy)]
pub(crate) enum Until {
    /// One step is complete.
    Step(StepId),
    /// Every step has been handed to a driver, or has run on the host.
    Issued,
    /// Every step is complete.
    Done,
    /// Every step is complete or has been skipped.
    Stopped,
}

/// A time-out too long for the clock is as good as a century.
pub(super) fn deadline(start: Instant, timeout: Duration) -> Instant {
    start + timeout.min(Duration::from_secs(100 * 365 * 24 * 3600))
}

impl State {
    fn status(&self, run: RunId, until: Until) -> RunStatus<Failure> {
        match until {
            Until::Issued | Until::Done => self.issuer.run_status(run),
            Until::Stopped => self.issuer.work_status(run),
            Until::Step(step) => match self.issuer.status(run, step) {
                Status::Pending => RunStatus::Pending,
                Status::Issued(signal) => RunStatus::Issued(SmallVec::from_slice(&[signal])),
                Status::Done => RunStatus::Done,
                Status::Failed(cause) => RunStatus::Failed(cause),
            },
        }
    }

    fn timed_out(&self, run: RunId, until: Until, timeout: Duration) -> Error {
        let step = if let Until::Step(step) = until {
            Some(step)
        } else {
            None
        };
        Error::timed_out(
            timeout,
            self.issuer.stall(run, step).map(|stall| stall.to_string()),
        )
    }
}

impl Executor {
    /// Waits for a run. With [`Until::Issued`], gives the signals that are still to come.
    pub fn wait(
        self: &Arc<Self>,
        run: RunId,
        until: Until,
        timeout: Duration,
    ) -> Result<SmallVec<[Issued; 4]>> {
        refuse_inside_step()?;
        let start = Instant::now();
        let deadline = deadline(start, timeout);
        let mut state = self.state.lock();
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match state.status(run, until) {
                RunStatus::Done => break,
                RunStatus::Failed(cause) => return Err(explain(&cause, &state.runs[&run].outline)),
                RunStatus::Issued(signals) if matches!(until, Until::Issued) => return Ok(signals),
                // Waiting on the timeline here saves being woken by its watcher.
                RunStatus::Issued(signals) if !signals.is_empty() && state.lost.is_none() => {
                    drop(state);
                    let came = signals.iter().all(|&signal| {
                        let spin = self.spin_for(signal.lane()).saturating_sub(start.elapsed());
                        self.follow(signal, left.min(HEALTH_INTERVAL), spin.min(left))
                    });
                    state = self.state.lock();
                    if came {
                        continue;
                    }
                }
                // A run is usually issued sooner than this thread could be woken.
                _ if start.elapsed() < self.spin.min(timeout) => {
                    drop(state);
                    pause();
                    state = self.state.lock();
                }
                _ => drop(self.changed.wait_until(&mut state, deadline)),
            }
            if left.is_zero() {
                return Err(state.timed_out(run, until, timeout));
            }
        }
        drop(state);
        self.device.check_validation().map(|()| SmallVec::new())
    }

    /// Whether waiting would return at once.
    pub fn has_reached(&self, run: RunId, until: Until) -> bool {
        matches!(
            self.state.lock().status(run, until),
            RunStatus::Done | RunStatus::Failed(_)
        )
    }

    /// The error of a wait for a run to stop that has lasted `timeout`.
    pub fn timed_out(&self, run: RunId, timeout: Duration) -> Error {
        self.state.lock().timed_out(run, Until::Stopped, timeout)
    }

    /// Waits for all that has been issued so far, and says whether it finished in time.
    pub fn wait_issued(&self) -> Result<bool> {
        let deadline = deadline(Instant::now(), self.device.timeout);
        let mut state = self.state.lock();
        let lanes = self.device.lanes.table.iter();
        let issued: Vec<_> = lanes
            .map(|&lane| (lane, state.issuer.issued(lane)))
            .collect();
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
}
