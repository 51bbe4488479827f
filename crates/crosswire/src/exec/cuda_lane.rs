//! Issuing work to the CUDA stream.

use crosswire_cuda::{Params, nvtx};
use crosswire_scheduler::{Issued, Lane, Part, Ticket};

use super::RunData;
use super::guard::{contained, guarded, named};
use super::job::{Job, Outcome};
use super::kernel::{Side, prepare};
use crate::backend::{CudaSide, Line};
use crate::error::{Error, ErrorKind, Lift, Result};
use crate::step::{Body, StepDecl};
use crate::trace::{Moment, Span};
use crate::view::{Context, Cuda, Cursor, Joins};

pub(super) fn issue(
    job: &Job<'_>,
    cuda: &CudaSide,
    ticket: &mut Ticket,
    outcome: &mut Outcome,
) -> Result<Option<Issued>> {
    let stream = &cuda.stream;
    for &wait in job.waits {
        job.backend.make_wait(stream, wait.into())?;
    }
    for (part, run) in job.parts {
        if let Err(error) = contained(|| issue_part(job, cuda, part, run, &mut outcome.spans)) {
            outcome.failures.push((part.run, error));
        }
    }
    if !outcome.failures.is_empty() {
        cuda.relay.check().lift().or_else(|error| {
            if error.kind() == ErrorKind::Lost {
                Err(error)
            } else {
                Ok(())
            }
        })?;
    }
    // A part that failed may have enqueued work, so it signals too.
    let signal = |value| {
        (cuda.signal(stream, Line::Lane(Lane::Cuda), value))
            .or_else(|error| signal_from_host(job, cuda, value, error))
    };
    ticket.signal(signal).map(Some)
}

/// Stands in for a signal that the stream refused. If that cannot be done either, nothing can ever
/// be ordered after the stream again.
fn signal_from_host(job: &Job<'_>, cuda: &CudaSide, value: u64, refusal: Error) -> Result<()> {
    let timeline = job.backend.timeline(Line::Lane(Lane::Cuda));
    let signalled = refusal.kind() != ErrorKind::Lost
        && cuda.stream.synchronize().is_ok()
        // SAFETY: the stream is idle, so each earlier signal has happened, and none is to come.
        && unsafe { timeline.signal(value) }.is_ok();
    signalled
        .then_some(())
        .ok_or(refusal.of_kind(ErrorKind::Lost))
}

fn issue_part(
    job: &Job<'_>,
    cuda: &CudaSide,
    part: &Part,
    run: &RunData,
    spans: &mut Vec<Span>,
) -> Result<()> {
    let stream = &cuda.stream;
    run.after
        .vulkan
        .map_or(Ok(()), |signal| job.backend.make_wait(stream, signal))?;
    run.after
        .events
        .iter()
        .try_for_each(|event| stream.wait_event(event))
        .lift()?;

    let stage = job.stage as usize;
    let whole = part.batches.len() == job.compiled.outline.plan.stages[stage].batches.len();
    let replay = &job.compiled.replays[stage];
    if whole && job.trace.is_none() && replay.is_warm() {
        return replay.run(job, cuda, run);
    }
    let mut params = Params::new();
    let mut last = job.trace.map(|_| Moment::on_stream(stream)).transpose()?;
    for (_, step) in job.steps(part) {
        issue_step(job, cuda, step, run, &mut params)?;
        if let Some(from) = last.take() {
            let to = Moment::on_stream(stream)?;
            spans.push(Span::new(
                Lane::Cuda,
                &step.label,
                run.number,
                from,
                to.clone(),
            ));
            last = Some(to);
        }
    }
    replay.count_direct(whole);
    Ok(())
}

/// Enqueues one step, or adds it to the capture that is under way.
pub(super) fn issue_step(
    job: &Job<'_>,
    cuda: &CudaSide,
    step: &StepDecl,
    run: &RunData,
    params: &mut Params,
) -> Result<()> {
    nvtx::push(&step.label);
    let result = named(step, || match &step.body {
        Body::Cuda {
            call, replayable, ..
        } => {
            let joins = Joins::new(&cuda.stream, *replayable);
            // An earlier closure may have left another context current.
            let _current = cuda.context.enter().lift()?;
            let context = Cuda::new(Context::new(run, *replayable), &cuda.stream, job.backend.id);
            // SAFETY: the stream is ordered after the step's dependencies, and only CUDA views are taken.
            let mut cursor = unsafe { Cursor::new(&step.args, run, Some(&joins)) };
            let called = guarded(|| call.lock()(&context, &mut cursor));
            let joined = joins.finish();
            called.and(joined)
        }
        _ => match prepare(step, run, Side::Cuda, params)? {
            Some((kernel, launch)) => {
                // SAFETY: the arguments were checked, and `Graph::launch` asks the rest of its caller.
                unsafe { cuda.stream.launch(kernel.function(), &launch, params) }.lift()
            }
            None => Ok(()),
        },
    });
    nvtx::pop();
    result
}
