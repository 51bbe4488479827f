//! The loop of a thread that issues one GPU lane's work.

use std::sync::Arc;

use crosswire_scheduler::{Lane, Part, RunId, Ticket};
use smallvec::SmallVec;

use super::engine::Engine;
use super::guard::contained;
use super::job::{Job, Outcome};
use super::sync::Parker;
use super::{cuda_lane, twin_lane, vulkan_lane};
use crate::error::{Error, ErrorKind};

pub(super) fn issue(engine: &Arc<Engine>, lane: Lane, parker: &Parker) {
    let backend = &engine.backend;
    let _current = backend
        .cuda
        .as_ref()
        .filter(|_| lane == Lane::Cuda)
        .map(|cuda| cuda.context.enter());
    loop {
        let mut state = engine.state.lock();
        let Some(mut ticket) = state.issuer.next(lane) else {
            if state.should_exit() {
                return;
            }
            drop(state);
            engine.issuers[lane.index()].wait(parker, engine.spin);
            continue;
        };
        let compiled = state.pipelines[&ticket.pipeline()].compiled.clone();
        let parts: SmallVec<[_; 1]> = ticket
            .parts()
            .iter()
            .map(|part| (part.clone(), state.job(part.run).1))
            .collect();
        let trace = state.trace.clone();
        drop(state);

        let waits = SmallVec::<[_; 3]>::from_slice(ticket.waits());
        let job = Job {
            backend,
            compiled: &compiled,
            lane,
            stage: ticket.stage(),
            waits: &waits,
            parts: &parts,
            trace: trace.as_ref(),
        };
        let failures = issue_ticket(engine, &job, &mut ticket);
        // The state's own references go last, so that user destructors run where it chooses.
        drop((compiled, parts, trace));
        engine.update(|state| {
            state
                .errors
                .extend(failures.iter().map(|(_, error)| error.clone()));
            state.issuer.finish(ticket, failures);
        });
    }
}

fn issue_ticket(engine: &Arc<Engine>, job: &Job<'_>, ticket: &mut Ticket) -> Vec<(RunId, Error)> {
    let mut outcome = Outcome::default();
    let issued = contained(|| {
        let signal = match (job.lane, &job.backend.cuda) {
            (Lane::Cuda, Some(cuda)) => cuda_lane::issue(job, cuda, ticket, &mut outcome),
            (Lane::Cuda, None) => twin_lane::issue(job, ticket, &mut outcome),
            _ => vulkan_lane::issue(job, ticket, &mut outcome),
        };
        if let (Some(signal), Some(trace)) = (signal?, job.trace) {
            trace.issued(signal, job.waits, std::mem::take(&mut outcome.spans));
        }
        Ok(())
    });
    if issued.is_ok() && outcome.failures.is_empty() {
        return outcome.failures;
    }
    blame(engine, job, issued.err(), &outcome.failures)
}

/// Gives each failed part an error that names a step. `whole` is why the ticket could not be handed
/// to its driver, which fails them all.
fn blame(
    engine: &Arc<Engine>,
    job: &Job<'_>,
    whole: Option<Error>,
    own: &[(RunId, Error)],
) -> Vec<(RunId, Error)> {
    let blame = |(part, _): &(Part, _)| {
        let own = own.iter().find(|(run, _)| *run == part.run);
        let error = own.map(|(_, error)| error).or(whole.as_ref())?.clone();
        let error = match job.steps(part).next().filter(|_| error.step().is_none()) {
            Some((_, first)) => error.in_step(&first.label),
            None => error,
        };
        Some((part.run, error))
    };
    let failures: Vec<_> = job.parts.iter().filter_map(blame).collect();
    let mut errors = whole.iter().chain(own.iter().map(|(_, error)| error));
    if errors.any(|error| error.kind() == ErrorKind::Lost) {
        // A failed step is the likeliest cause, and the only clue to it.
        let is_clue = |run| own.first().is_none_or(|(first, _)| *first == run);
        if let Some((_, cause)) = failures.iter().find(|(run, _)| is_clue(*run)) {
            engine.lose(cause, job.lane == Lane::Cuda && !job.backend.is_software());
        }
    }
    failures
}
