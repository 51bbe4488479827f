//! Starting and finishing a `Gpu`'s trace.

use std::sync::Arc;

use super::Gpu;
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::trace::{Recording, json};

/// A trace that is being recorded. Dropping it discards it.
///
/// While it runs, each step is timed by itself, so nothing is replayed and the host does more work.
/// It keeps the first million steps.
#[must_use = "call `finish` to get the trace"]
pub struct Trace {
    recording: Arc<Recording>,
    stopped: bool,
    gpu: Gpu,
}

impl Gpu {
    /// Starts to trace all of this GPU's runs. There is one trace at a time.
    pub fn trace(&self) -> Result<Trace> {
        let recording = Arc::new(Recording::start(self.backend())?);
        ensure!(
            self.engine().set_trace(Some(recording.clone())).is_none(),
            "a trace is already running"
        );
        Ok(Trace {
            recording,
            stopped: false,
            gpu: self.clone(),
        })
    }
}

impl Trace {
    /// Stops, waits for the work that was issued, and gives the trace as JSON that Perfetto opens.
    pub fn finish(mut self) -> Result<String> {
        crate::exec::refuse_inside_step()?;
        self.stop();
        if !self.gpu.engine().wait_issued()? {
            return Err(Error::new(
                ErrorKind::TimedOut,
                "timed out waiting for the traced work to finish",
            ));
        }
        Ok(json::write(&self.recording))
    }

    fn stop(&mut self) {
        if !std::mem::replace(&mut self.stopped, true) {
            self.gpu.engine().set_trace(None);
        }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.stop();
    }
}
