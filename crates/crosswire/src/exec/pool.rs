//! The worker pool, which runs host steps and the user's destructors.

use std::sync::Arc;
use std::time::Instant;

use crosswire_scheduler::{HostTicket, Lane};

use super::RunData;
use super::engine::{Engine, State};
use super::guard::{contained, dispose, guarded, spawn};
use super::sync::{JoinHandle, Receiver, Sender, unbounded};
use crate::compile::Compiled;
use crate::error::Result;
use crate::step::Body;
use crate::trace::{Recording, Span};
use crate::view::{Context, Cursor};

/// With this many host steps running, only one that is older than all of them gets a thread.
const MOST_WORKERS: usize = 64;

type Garbage = Vec<Box<dyn Send>>;

enum Job {
    Step(
        HostTicket,
        Arc<Compiled>,
        Arc<RunData>,
        Option<Arc<Recording>>,
    ),
    Drop(Garbage),
}

/// Every job that is handed out has a thread: the pool grows rather than queue one behind another.
pub(super) struct Pool {
    /// Gone once the `Gpu` has closed, which ends the workers.
    sender: Option<Sender<Job>>,
    receiver: Receiver<Job>,
    pub workers: Vec<JoinHandle<()>>,
    steps: usize,
    dropping: bool,
    /// What must not be dropped under the lock.
    pub garbage: Garbage,
}

impl Pool {
    pub fn new() -> Self {
        let (sender, receiver) = unbounded();
        Self {
            sender: Some(sender),
            receiver,
            workers: Vec::new(),
            steps: 0,
            dropping: false,
            garbage: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.steps == 0 && self.is_clean()
    }

    pub fn is_clean(&self) -> bool {
        !self.dropping && (self.garbage.is_empty() || self.sender.is_none())
    }

    pub fn grow(&mut self, engine: &Arc<Engine>) -> Result<()> {
        let (engine, jobs) = (engine.clone(), self.receiver.clone());
        let work = move || jobs.iter().for_each(|job| engine.work(job));
        self.workers.push(spawn("xw host".into(), work)?);
        Ok(())
    }

    fn send(&mut self, engine: &Arc<Engine>, job: Job) {
        if self.steps + usize::from(self.dropping) > self.workers.len()
            && let Err(error) = self.grow(engine)
        {
            tracing::warn!("a host step waits for a worker: {error}");
        }
        let sender = self
            .sender
            .as_ref()
            .expect("the pool closes only when there is no work");
        sender.send(job).expect("the pool holds a receiver");
    }
}

impl Engine {
    /// Hands out the host steps that are ready, and the garbage.
    pub(super) fn dispatch(self: &Arc<Self>, state: &mut State) {
        if state.pool.sender.is_none() {
            return;
        }
        while let Some(ticket) = state.issuer.next_host(state.pool.steps >= MOST_WORKERS) {
            let (compiled, run) = state.job(ticket.run());
            state.pool.steps += 1;
            state
                .pool
                .send(self, Job::Step(ticket, compiled, run, state.trace.clone()));
        }
        if !state.pool.dropping && !state.pool.garbage.is_empty() {
            state.pool.dropping = true;
            let garbage = std::mem::take(&mut state.pool.garbage);
            state.pool.send(self, Job::Drop(garbage));
        }
        if state.should_exit() && state.pool.is_idle() {
            state.pool.sender = None;
        }
    }

    fn work(self: &Arc<Self>, job: Job) {
        match job {
            Job::Drop(garbage) => {
                garbage.into_iter().for_each(dispose);
                self.update(|state| state.pool.dropping = false);
            }
            Job::Step(ticket, compiled, run, trace) => {
                let step = &compiled.steps[ticket.step().index()];
                let Body::Host(call) = &step.body else {
                    unreachable!("only host steps get host tickets")
                };
                let start = Instant::now();
                let result = contained(|| {
                    let _span = tracing::trace_span!("step", label = step.label).entered();
                    // SAFETY: the step's dependencies are complete, and lowering gave it host memory.
                    let mut cursor = unsafe { Cursor::new(&step.args, &run, None) };
                    guarded(|| call.lock()(&Context::new(&run, false), &mut cursor))
                });
                let result = result.map_err(|error| error.in_step(&step.label));
                if let Some(trace) = trace {
                    trace.add(Span::on_host(Lane::Host, &step.label, run.number, start));
                }
                // The state's own references go last, so that user destructors run where it chooses.
                drop((compiled, run));
                self.update(|state| {
                    state.pool.steps -= 1;
                    state.errors.extend(result.clone().err());
                    state.issuer.finish_host(ticket, result);
                });
            }
        }
    }
}
