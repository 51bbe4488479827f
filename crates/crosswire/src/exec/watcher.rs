//! The loop of a thread that reports how far one lane's timeline has come.

use std::sync::Arc;
use std::time::Duration;

use crossbeam::sync::Parker;
use crosswire_scheduler::{Issued, Lane};

use super::engine::Engine;
use crate::error::{ErrorKind, Lift};
use crate::gpu::Line;

/// How often a wait pauses to see whether its signal can still come.
pub(super) const HEALTH_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn watch(engine: &Arc<Engine>, lane: Lane, parker: &Parker) {
    loop {
        let state = engine.state.lock();
        let (next, exit) = (state.issuer.watch(lane), state.should_exit());
        let lost = state
            .lost
            .as_ref()
            .map(|&(_, cuda)| (cuda, Lane::GPU.map(|lane| state.issuer.issued(lane))));
        drop(state);
        match next {
            None if exit => return,
            None => engine.watchers[lane.index()].wait(parker, Duration::ZERO),
            Some(signal) => {
                if let Some((cuda, issued)) = lost {
                    engine
                        .backend
                        .signal_for_lost(cuda, |lane| issued[lane.index()]);
                }
                if !engine.follow(signal, HEALTH_INTERVAL) {
                    engine.check_health(signal);
                }
            }
        }
    }
}

impl Engine {
    /// Waits for a signal and reports the lane's progress. Says whether it came.
    pub(super) fn follow(self: &Arc<Self>, signal: Issued, timeout: Duration) -> bool {
        let came = self.backend.wait(signal.into(), timeout).unwrap_or(false);
        if came {
            self.update(|state| state.issuer.progress(signal.lane(), signal.value()));
        }
        came
    }

    /// Reports how far every lane has come, without waiting.
    pub fn poll(self: &Arc<Self>) {
        let reached = Lane::GPU.map(|lane| {
            (
                lane,
                self.backend.timeline(Line::Lane(lane)).value().unwrap_or(0),
            )
        });
        self.update(|state| {
            reached
                .into_iter()
                .for_each(|(lane, value)| state.issuer.progress(lane, value))
        });
    }

    /// A lost CUDA context only stops signalling, so a late signal is the cue to ask about it.
    fn check_health(self: &Arc<Self>, late: Issued) {
        let lane = late.lane();
        let cuda = self.backend.cuda.as_ref().filter(|_| lane == Lane::Cuda);
        // Asking about the lane's own stream would spoil a capture; any stream reports a loss.
        if let Some(Err(error)) = cuda.map(|cuda| cuda.relay.check().lift())
            && error.kind() == ErrorKind::Lost
        {
            self.lose(&error, true);
        }
        let reached = self
            .backend
            .timeline(Line::Lane(lane))
            .value()
            .lift()
            .unwrap_or_else(|error| {
                std::thread::sleep(HEALTH_INTERVAL);
                if error.kind() != ErrorKind::Lost {
                    return 0;
                }
                // A lost device runs nothing more. CUDA may, so its work counts only once it is idle.
                self.lose(&error, false);
                let stopped = cuda.is_none_or(|cuda| cuda.stream.is_idle().unwrap_or(true));
                if stopped { late.value() } else { 0 }
            });
        self.update(|state| state.issuer.progress(lane, reached));
    }
}
