//! Starting and stopping the executor's threads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crosswire_scheduler::{Api, Lane};

use super::bell::Bell;
use super::role::{on_executor, spawn};
use super::state::State;
use super::sync::{Condvar, JoinHandle, Mutex, Parker};
use super::wait::deadline;
use super::{Executor, issuing, watcher};
use crate::device::Device;
use crate::error::Result;
use crate::locks::Rank;

/// A little over the two context switches of a round trip, so that back-to-back runs never pay
/// the 50 to 100 µs that waking a thread takes.
const SPIN: Duration = Duration::from_micros(500);
/// A whole model may be one CUDA graph. So the stream's thread spins this many times as long behind
/// its work: until waking it for the next run would cost under 2%.
const SPINS_BEHIND_THE_STREAM: u32 = 8;
/// No driver wakes a caller promptly at a stream's signal. So it spins this many times as long for
/// one: until seeing it late would cost under 0.5%.
const SPINS_FOR_A_STREAM: u32 = 32;
/// With fewer cores, spinning would take time from the threads that make the work.
const CORES_TO_SPIN: usize = 6;

/// An executor and its threads, which end when this is dropped and their work is done.
pub(crate) struct RunningExecutor {
    pub executor: Arc<Executor>,
    threads: Vec<JoinHandle<()>>,
}

impl Executor {
    /// How long a lane's thread spins while it has work on the GPU.
    pub(super) fn spin_behind(&self, lane: Lane) -> Duration {
        match lane.row == self.device.lanes.cuda.compute.row {
            true => self.spin * SPINS_BEHIND_THE_STREAM,
            false => self.spin,
        }
    }

    /// How long a caller spins for a lane's signal.
    pub(super) fn spin_for(&self, lane: Lane) -> Duration {
        match lane.api {
            Api::Cuda => self.spin * SPINS_FOR_A_STREAM,
            _ => self.spin,
        }
    }
}

impl RunningExecutor {
    pub fn start(device: Arc<Device>) -> Result<Self> {
        let lanes = device.lanes.table.clone();
        let parkers = || -> Vec<Parker> { lanes.iter().map(|_| Parker::default()).collect() };
        let (issuers, watchers) = (parkers(), parkers());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let spins = cores >= CORES_TO_SPIN && !device.is_software();
        let executor = Arc::new(Executor {
            spin: if spins { SPIN } else { Duration::ZERO },
            state: Mutex::new(Rank::Executor, State::new(&lanes)),
            changed: Condvar::default(),
            issuers: issuers.iter().map(Bell::new).collect(),
            watchers: watchers.iter().map(Bell::new).collect(),
            device,
        });
        let mut running = Self {
            executor: executor.clone(),
            threads: Vec::new(),
        };
        executor.state.lock().pool.grow(&executor)?;
        for (&lane, (issuer, watcher)) in lanes.iter().zip(issuers.into_iter().zip(watchers)) {
            let (first, second) = (executor.clone(), executor.clone());
            let issue = move || issuing::issue(&first, lane, &issuer);
            running.threads.push(spawn(format!("xw {lane}"), issue)?);
            let watch = move || watcher::watch(&second, lane, &watcher);
            running
                .threads
                .push(spawn(format!("xw {lane} watch"), watch)?);
        }
        Ok(running)
    }
}

impl Drop for RunningExecutor {
    fn drop(&mut self) {
        let executor = &self.executor;
        executor.update(|state| state.closing = true);
        if on_executor() {
            return;
        }
        // A pipeline that a closure dropped has not had its time to drain. The others have.
        let (mut state, deadline) = (
            executor.state.lock(),
            deadline(Instant::now(), executor.device.timeout),
        );
        let is_busy = |state: &State| state.unfinished > 0 || !state.pool.is_idle();
        while is_busy(&state) && state.overdue.is_empty() {
            if executor
                .changed
                .wait_until(&mut state, deadline)
                .timed_out()
            {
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
        self.threads.append(&mut state.pool.workers);
        drop(state);
        // Joining means that the drivers are torn down here, and not while the process exits.
        self.threads
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}
