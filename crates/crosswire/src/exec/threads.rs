//! Starting and stopping the executor's threads.

use std::sync::Arc;
use std::time::Duration;

use crosswire_scheduler::Lane;

use super::bell::Bell;
use super::engine::{Engine, State};
use super::guard::{on_executor, spawn};
use super::pool::Pool;
use super::sync::{Condvar, JoinHandle, Mutex, Parker};
use super::wait::deadline;
use super::{lane, watcher};
use crate::backend::Backend;
use crate::error::Result;

/// A little over the two context switches of a round trip, so that back-to-back runs never pay
/// the 50 to 100 µs that waking a thread takes.
const SPIN: Duration = Duration::from_micros(500);
/// With fewer cores, spinning would take time from the threads that make the work.
const CORES_TO_SPIN: usize = 6;

/// The threads of one `Gpu`, which end when this is dropped and their work is done.
pub(crate) struct Threads {
    pub engine: Arc<Engine>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub fn start(backend: Backend) -> Result<Self> {
        let [issuers, watchers]: [[Parker; 4]; 2] = Default::default();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let spins = cores >= CORES_TO_SPIN && !backend.is_software();
        let engine = Arc::new(Engine {
            spin: if spins { SPIN } else { Duration::ZERO },
            state: Mutex::new(State::new(Pool::new())),
            changed: Condvar::new(),
            issuers: issuers.each_ref().map(Bell::new),
            watchers: watchers.each_ref().map(Bell::new),
            backend,
        });
        let mut threads = Self {
            engine: engine.clone(),
            handles: Vec::new(),
        };
        engine.state.lock().pool.grow(&engine)?;
        for (lane, (issuer, watcher)) in
            Lane::GPU.into_iter().zip(issuers.into_iter().zip(watchers))
        {
            let (first, second) = (engine.clone(), engine.clone());
            threads.handles.push(spawn(format!("xw {lane}"), move || {
                lane::issue(&first, lane, &issuer)
            })?);
            threads
                .handles
                .push(spawn(format!("xw {lane} watch"), move || {
                    watcher::watch(&second, lane, &watcher)
                })?);
        }
        Ok(threads)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let engine = &self.engine;
        engine.update(|state| state.closing = true);
        if on_executor() {
            return;
        }
        // A pipeline that a closure dropped has not had its time to drain. The others have.
        let (mut state, deadline) = (engine.state.lock(), deadline(engine.backend.timeout));
        let is_busy = |state: &State| state.unfinished > 0 || !state.pool.is_idle();
        while is_busy(&state) && !state.pipelines.values().any(|pipeline| pipeline.overdue) {
            if engine.changed.wait_until(&mut state, deadline).timed_out() {
                break;
            }
        }
        if is_busy(&state) {
            let runs = state.unfinished;
            drop(state);
            tracing::warn!(
                runs,
                "the GPU closes with work unfinished; what it uses is leaked"
            );
            return;
        }
        self.handles.append(&mut state.pool.workers);
        drop(state);
        // Joining means that the drivers are torn down here, and not while the process exits.
        self.handles
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}
