//! Issuing work to a Vulkan queue, from command buffers that are recorded once where they can be.

use std::collections::HashMap;
use std::sync::Arc;

use crosswire_scheduler::{BatchId, Issued, Lane, Ticket};
use crosswire_vulkan::{Commands, Pool, Queue, Submission};

use smallvec::SmallVec;

use super::RunData;
use super::job::{Job, Outcome};
use super::record::record_batch;
use crate::backend::Line;
use crate::error::{Lift, Result};
use crate::step::{Body, StepDecl};
use crate::trace::{Recording, Span};

/// One frame's command buffers for one lane.
#[derive(Default)]
pub(super) struct Recordings {
    /// By batch, and by whether it was recorded for a group that this frame leads.
    batches: HashMap<(BatchId, bool), Recorded>,
    /// Last, so that it has all its buffers back when it is dropped, and can be reused.
    pool: Option<Pool>,
}

struct Recorded {
    commands: Commands,
    /// The frames and per-run values that the commands hold, or `None` if they may be submitted only once.
    values: Option<Vec<u8>>,
    /// The commands write their timestamps there.
    _trace: Option<Arc<Recording>>,
}

pub(super) fn issue(
    job: &Job<'_>,
    ticket: &mut Ticket,
    outcome: &mut Outcome,
) -> Result<Option<Issued>> {
    let backend = job.backend;
    let queue = match job.lane {
        Lane::TransferA => Queue::TransferA,
        Lane::TransferB => Queue::TransferB,
        _ => Queue::Main,
    };
    let mut submission = Submission::default();
    submission
        .waits
        .extend(job.waits.iter().map(|&wait| backend.raw(wait.into())));
    for (_, run) in job.parts {
        let after = [run.after.vulkan, run.after.cuda].into_iter().flatten();
        submission
            .waits
            .extend(after.map(|after| backend.raw(after)));
    }
    let mut add = |batches: &[BatchId], runs: &[&RunData]| {
        let mut recordings = runs[0].frame.recordings[job.lane.index()].lock();
        let commands = (batches.iter())
            .map(|&batch| recordings.commands(job, queue, batch, runs, &mut outcome.spans));
        commands
            .collect::<Result<SmallVec<[_; 4]>>>()
            .map(|commands| submission.commands.extend(commands))
    };
    let runs: SmallVec<[_; 16]> = job.parts.iter().map(|(_, run)| &**run).collect();
    // If recording the group fails, recording each run finds out which is at fault.
    if !shares_commands(job) || add(&job.parts[0].0.batches, &runs).is_err() {
        for (part, run) in job.parts {
            if let Err(error) = add(&part.batches, &[run]) {
                outcome.failures.push((part.run, error));
            }
        }
    }
    if outcome.failures.len() == job.parts.len() {
        return Ok(None);
    }
    let issued = ticket.signal(|value| {
        submission.signal = (backend.timeline(Line::Lane(job.lane)).raw(), value);
        // SAFETY: every wait came from a token, and the frames outlive their runs' last signals.
        unsafe { backend.device.submit(queue, &submission) }.lift()
    });
    issued.map(Some)
}

/// Whether a ticket's runs go into one command buffer. A small stage costs the GPU mostly its
/// barriers, which they then share; a large one is better replayed as each run recorded it.
fn shares_commands(job: &Job<'_>) -> bool {
    const MOST_STEPS: usize = 64;
    let [(first, _), others @ ..] = job.parts else {
        return false;
    };
    let is_closure = |(_, step): (usize, &StepDecl)| matches!(step.body, Body::Vulkan { .. });
    !others.is_empty()
        && others.iter().all(|(part, _)| part.batches == first.batches)
        && job.steps(first).nth(MOST_STEPS).is_none()
        && !job.steps(first).any(is_closure)
}

impl Recordings {
    /// A batch's `VkCommandBuffer` for some runs, the first of which has this frame. Its last run
    /// has finished, so none is pending.
    fn commands(
        &mut self,
        job: &Job<'_>,
        queue: Queue,
        batch: BatchId,
        runs: &[&RunData],
        spans: &mut Vec<Span>,
    ) -> Result<u64> {
        let inputs = job.compiled.recorded_for[batch.index()]
            .as_deref()
            .filter(|_| job.trace.is_none());
        let fingerprint = |inputs| {
            let frame = |run: &RunData| Arc::as_ptr(&run.frame).addr().to_ne_bytes();
            runs.iter()
                .flat_map(move |run| frame(run).into_iter().chain(run.fingerprint(inputs)))
        };
        let key = (batch, runs.len() > 1);
        if let (Some(inputs), Some(recorded)) = (inputs, self.batches.get(&key))
            && (recorded.values.as_ref())
                .is_some_and(|values| fingerprint(inputs).eq(values.iter().copied()))
        {
            return Ok(recorded.commands.raw());
        }
        self.batches.remove(&key);
        let pool = match &mut self.pool {
            Some(pool) => pool,
            empty => empty.insert(job.backend.command_pool(queue)?),
        };
        let commands = record_batch(job, pool.record().lift()?, batch, runs, spans)?;
        let (raw, values) = (
            commands.raw(),
            inputs.map(|inputs| fingerprint(inputs).collect()),
        );
        self.batches.insert(
            key,
            Recorded {
                commands,
                values,
                _trace: job.trace.cloned(),
            },
        );
        Ok(raw)
    }
}
