//! Losing the Vulkan device or the CUDA context: noticing it, and letting the other side finish.

use std::sync::Arc;

use crosswire_scheduler::{Lane, StallReason};

use super::engine::{Engine, State};
use crate::backend::{Backend, Line};
use crate::error::{Error, ErrorKind, Lift};

impl State {
    /// The step that the oldest unfinished work starts with, on the lost side's device if any is.
    fn suspect(&self, cuda: bool) -> Option<String> {
        let stalls = (self.runs.keys()).filter_map(|&run| self.issuer.stall(run, None));
        stalls
            .min_by_key(|stall| {
                let elsewhere = (stall.lane == Lane::Cuda) != cuda;
                (stall.why != StallReason::OnDevice, elsewhere, stall.run)
            })
            .map(|stall| stall.label)
    }
}

impl Engine {
    /// Fails every run, now and later, and releases whatever waits on the lost side.
    pub(super) fn lose(self: &Arc<Self>, cause: &Error, cuda: bool) {
        let side = if cuda {
            "CUDA context"
        } else {
            "Vulkan device"
        };
        let news = self.update(|state| {
            state.dead[usize::from(cuda)] = true;
            if state.lost.is_some() {
                return None;
            }
            let suspect = cause.step().is_none().then(|| state.suspect(cuda));
            let when = (suspect.flatten())
                .map(|label| format!(", with step {label:?} or one issued with it unfinished"))
                .unwrap_or_default();
            let error = (cause.clone().of_kind(ErrorKind::Lost))
                .about(format_args!("the {side} is lost{when}"));
            state.issuer.lose(error.clone());
            state.errors.push(error.clone());
            Some(state.lost.insert(error).clone())
        });
        self.release_lost();
        if let Some(error) = news {
            tracing::error!("{error}");
        }
    }

    /// Signals from the host all that a lost side has issued so far. Gives each lane's last value.
    pub(super) fn release_lost(&self) -> [u64; 4] {
        let state = self.state.lock();
        let (dead, issued) = (state.dead, Lane::GPU.map(|lane| state.issuer.issued(lane)));
        drop(state);
        for cuda in [false, true] {
            if dead[usize::from(cuda)] {
                self.backend
                    .signal_for_lost(cuda, |lane| issued[lane.index()]);
            }
        }
        issued
    }

    /// How far a lane has come whose signal is late, or `None` if the driver will not say yet.
    ///
    /// A lost CUDA context only stops signalling, so this is the cue to ask about it. The Vulkan
    /// queues may be the late ones, while they follow the application's streams.
    pub(super) fn check_health(self: &Arc<Self>, lane: Lane) -> Option<u64> {
        let cuda = (self.backend.cuda.as_ref())
            .filter(|_| lane == Lane::Cuda || self.backend.is_relaying_cuda());
        // Asking about the lane's own stream would spoil a capture; any stream reports a loss.
        if let Some(Err(error)) = cuda.map(|cuda| cuda.relay.check().lift())
            && error.kind() == ErrorKind::Lost
        {
            self.lose(&error, true);
        }
        match self.backend.timeline(Line::Lane(lane)).value().lift() {
            Err(error) if error.kind() == ErrorKind::Lost => self.lose(&error, false),
            reached => return reached.ok(),
        }
        // A lost device runs nothing more. CUDA may, so its work counts only once it is idle.
        let issued = self.release_lost()[lane.index()];
        let runs_on = lane == Lane::Cuda && cuda.is_some_and(|cuda| Backend::is_busy(&cuda.stream));
        (!runs_on).then_some(issued)
    }
}
