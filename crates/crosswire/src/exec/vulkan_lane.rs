//! Issuing work to a Vulkan queue, from command buffers that are recorded once where they can be.

use std::collections::HashMap;
use std::sync::Arc;

use crosswire_scheduler::{BatchId, Issued, Lane, Ticket};
use crosswire_vulkan::{Commands, Pool, Queue, Submission};

use super::RunData;
use super::lane::{Job, Outcome};
use super::record::record_batch;
use crate::error::{Lift, Result};
use crate::gpu::Line;
use crate::trace::{Recording, Span};

/// One frame's command buffers for one lane.
#[derive(Default)]
pub(super) struct Recordings {
    batches: HashMap<BatchId, Recorded>,
    pool: Option<Pool>,
}

struct Recorded {
    commands: Commands,
    /// The per-run values that the commands hold, or `None` if they may be submitted only once.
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
        Lane::Upload => Queue::Upload,
        Lane::Download => Queue::Download,
        _ => Queue::Main,
    };
    let mut submission = Submission::default();
    submission
        .waits
        .extend(job.waits.iter().map(|&wait| backend.raw(wait.into())));
    for (part, run) in job.parts {
        let mut recordings = run.frame.recordings[job.lane.index()].lock();
        let before = submission.commands.len();
        let recorded = part.batches.iter().try_for_each(|&batch| {
            submission.commands.push(recordings.commands(
                job,
                queue,
                batch,
                run,
                &mut outcome.spans,
            )?);
            Ok(())
        });
        if let Err(error) = recorded {
            submission.commands.truncate(before);
            outcome.failures.push((part.run, error));
        }
        submission.waits.extend(
            [run.after.vulkan, run.after.cuda]
                .into_iter()
                .flatten()
                .map(|after| backend.raw(after)),
        );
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

impl Recordings {
    /// A batch's `VkCommandBuffer` for this run. The frame's last run has finished, so none is pending.
    fn commands(
        &mut self,
        job: &Job<'_>,
        queue: Queue,
        batch: BatchId,
        run: &RunData,
        spans: &mut Vec<Span>,
    ) -> Result<u64> {
        let inputs = job.compiled.recorded_for[batch.index()]
            .as_ref()
            .filter(|_| job.trace.is_none());
        if let (
            Some(inputs),
            Some(Recorded {
                commands,
                values: Some(values),
                ..
            }),
        ) = (inputs, self.batches.get(&batch))
            && run.fingerprint(inputs).eq(values.iter().copied())
        {
            return Ok(commands.raw());
        }
        self.batches.remove(&batch);
        let pool = match &mut self.pool {
            Some(pool) => pool,
            empty => empty.insert(Pool::new(&job.backend.device, queue).lift()?),
        };
        let commands = record_batch(job, pool.record().lift()?, batch, run, spans)?;
        let raw = commands.raw();
        let values = inputs.map(|inputs| run.fingerprint(inputs).collect());
        self.batches.insert(
            batch,
            Recorded {
                commands,
                values,
                _trace: job.trace.cloned(),
            },
        );
        Ok(raw)
    }
}
