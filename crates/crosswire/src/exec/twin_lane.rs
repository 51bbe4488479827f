//! The software path's stand-in for the CUDA stream: twins, between host waits and a host signal.
//!
//! It is a stream on which every call blocks until the work is done, which CUDA is free to be.

use std::time::{Duration, Instant};

use crosswire_scheduler::{Issued, Lane, Ticket};

use super::RunData;
use super::guard::{guarded, named};
use super::job::{Job, Outcome};
use crate::backend::{Line, Signal};
use crate::error::{Lift, Result};
use crate::program::Threads;
use crate::step::{Body, StepDecl};
use crate::trace::Span;
use crate::view::{Context, Cursor};

pub(super) fn issue(
    job: &Job<'_>,
    ticket: &mut Ticket,
    outcome: &mut Outcome,
) -> Result<Option<Issued>> {
    let waits = job.waits.iter().map(|&wait| Signal::from(wait));
    for signal in waits.chain(job.parts.iter().filter_map(|(_, run)| run.after.vulkan)) {
        while !job.backend.wait(signal, Duration::from_secs(1))? {}
    }
    for (part, run) in job.parts {
        let result = job.steps(part).try_for_each(|(_, step)| {
            let start = Instant::now();
            let result = named(step, || call_twin(step, run));
            outcome.spans.extend(
                job.trace
                    .map(|_| Span::on_host(Lane::Cuda, &step.label, run.number, start)),
            );
            result
        });
        outcome
            .failures
            .extend(result.err().map(|error| (part.run, error)));
    }
    // SAFETY: this thread is the timeline's only signaller, and tickets hand out rising values.
    let signal =
        |value| unsafe { job.backend.timeline(Line::Lane(Lane::Cuda)).signal(value) }.lift();
    ticket.signal(signal).map(Some)
}

fn call_twin(step: &StepDecl, run: &RunData) -> Result<()> {
    // SAFETY: the step's dependencies are complete, and on this path all its memory is mapped.
    let mut cursor = unsafe { Cursor::new(&step.args, run, None) };
    match &step.body {
        Body::Cuda {
            twin: Some(twin),
            replayable,
            ..
        } => guarded(|| twin.lock()(&Context::new(run, *replayable), &mut cursor)),
        Body::Launch { kernel, size, .. } => {
            match (&kernel.0.twin, size.launch(|input| run.count(input))?) {
                (Some(twin), Some(_)) => guarded(|| {
                    (twin.call)(&mut cursor, Threads(size.threads(|input| run.count(input))))
                }),
                _ => Ok(()),
            }
        }
        _ => unreachable!("a CUDA step with no twin does not compile on the software path"),
    }
}
