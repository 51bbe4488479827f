//! The loop of a thread that reports how far one lane's timeline has come.

use std::sync::Arc;
use std::time::Duration;

use crosswire_scheduler::{Issued, Lane};

use super::engine::Engine;
use super::sync::Parker;
use crate::backend::Line;

/// How often a wait pauses to see whether its signal can still come.
pub(super) const HEALTH_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn watch(engine: &Arc<Engine>, lane: Lane, parker: &Parker) {
    loop {
        let state = engine.state.lock();
        let (next, exit) = (state.issuer.watch(lane), state.should_exit());
        let lost = state.lost.is_some();
        drop(state);
        match next {
            None if exit => return,
            None => engine.watchers[lane.index()].wait(parker, Duration::ZERO),
            Some(signal) => {
                if lost {
                    engine.release_lost();
                }
                if !engine.follow(signal, HEALTH_INTERVAL) {
                    match engine.check_health(lane) {
                        Some(reached) => {
                            engine.update(|state| state.issuer.progress(lane, reached))
                        }
                        None => std::thread::sleep(HEALTH_INTERVAL / 10),
                    }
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
}
