//! Issuing work to a Vulkan queue, from command buffers that are recorded once where they can be.

mod arguments;
mod form;
mod pass;
mod record;

use std::collections::HashMap;
use std::sync::Arc;

use crosswire_scheduler::{BatchId, Issued, Lane, Ticket};
use crosswire_vulkan::{Commands, Pool, Queue, Submission};
use smallvec::SmallVec;

use super::{Assignment, Driver, Executable, Form, Outcome, RunData, Step};
use crate::error::{Lift, Result};
use crate::trace::{Moment, Span};
pub(crate) use arguments::shader_operands;
pub(crate) use form::VulkanForm;
pub(crate) use pass::{DrawForm, DrawLayout, PassForm, Role, Target, draw_within};
use record::record_batch;

/// The most steps or draws of a stage that counts as small.
const MOST_STEPS: usize = 64;

pub(super) struct VulkanLane(Queue);

/// One frame's command buffers for one lane.
#[derive(Default)]
pub(crate) struct Recordings {
    /// By batch, and by whether it was recorded for a group that this frame leads.
    batches: HashMap<(BatchId, bool), Recorded>,
    /// Last, so that it has all its buffers back when it is dropped, and can be reused.
    pool: Option<Pool>,
}

struct Recorded {
    commands: Commands,
    /// The frames and per-run values that the commands hold, or `None` if they may be submitted only once.
    values: Option<Vec<u8>>,
    /// The timestamps that the commands write.
    _timestamps: Vec<[Moment; 2]>,
}

impl VulkanLane {
    pub fn new(lane: Lane) -> Self {
        Self([Queue::Main, Queue::TransferA, Queue::TransferB][lane.index()])
    }
}

impl Driver for VulkanLane {
    fn issue(
        &self,
        work: &Assignment<'_>,
        ticket: &mut Ticket,
        outcome: &mut Outcome,
    ) -> Result<Option<Issued>> {
        let (device, queue, mut submission) = (work.device, self.0, Submission::default());
        let prerequisites = work
            .parts
            .iter()
            .flat_map(|(_, run)| [run.follows.vulkan, run.follows.cuda]);
        for signal in work
            .waits
            .iter()
            .map(|&wait| wait.into())
            .chain(prerequisites.flatten())
        {
            submission.waits.extend(device.for_vulkan(signal)?);
        }
        let mut add = |batches: &[BatchId], runs: &[&RunData]| {
            let mut recordings = runs[0].frame.recordings[queue as usize].lock();
            let commands = (batches.iter())
                .map(|&batch| recordings.commands(work, queue, batch, runs, &mut outcome.spans));
            commands
                .collect::<Result<SmallVec<[_; 4]>>>()
                .map(|commands| submission.commands.extend(commands))
        };
        let runs: SmallVec<[_; 16]> = work.parts.iter().map(|(_, run)| &**run).collect();
        // If recording the group fails, recording each run finds out which is at fault.
        if !shares_commands(work) || add(&work.parts[0].0.batches, &runs).is_err() {
            for (part, run) in work.parts {
                if let Err(error) = add(&part.batches, &[run]) {
                    outcome.failures.push((part.run, error));
                }
            }
        }
        if outcome.failures.len() == work.parts.len() {
            return Ok(None);
        }
        let issued = ticket.signal(|value| {
            submission.signal = (device.semaphore_of(work.lane), value);
            // SAFETY: every wait came from a token, and the frames outlive their runs' last signals.
            unsafe { device.vulkan().submit(queue, &submission) }.lift()
        });
        issued.map(Some)
    }
}

/// Whether a ticket's runs go into one command buffer. A small stage costs the GPU mostly its
/// barriers, which they then share; a large one is better replayed as each run recorded it.
fn shares_commands(work: &Assignment<'_>) -> bool {
    let [(first, _), others @ ..] = work.parts else {
        return false;
    };
    let is_recorded_alone = |step: &Step| {
        matches!(VulkanForm::of(step), VulkanForm::Closure { .. }) || is_large_pass(&step.form)
    };
    !others.is_empty()
        && others.iter().all(|(part, _)| part.batches == first.batches)
        && work.steps(first).nth(MOST_STEPS).is_none()
        && !work.steps(first).any(is_recorded_alone)
}

/// Whether this is a render pass of so many draws that runs gain nothing by sharing its barriers.
pub(crate) fn is_large_pass(form: &Form) -> bool {
    matches!(form, Form::Vulkan(VulkanForm::Pass(pass)) if pass.draws.len() > MOST_STEPS)
}

/// The inputs that a batch's commands depend on, or `None` if it has no commands that can be
/// submitted again.
pub(super) fn recorded_for(executable: &Executable, batch: BatchId) -> Option<Vec<u32>> {
    let mut inputs = Vec::new();
    for step in executable.steps_of(batch) {
        match step.form {
            Form::Vulkan(VulkanForm::Closure {
                replayable: false, ..
            })
            | Form::Cuda(_)
            | Form::Host(_) => return None,
            Form::Vulkan(_) => inputs.extend(step.op.per_run_inputs(&executable.resources)),
        }
    }
    inputs.sort_unstable();
    inputs.dedup();
    Some(inputs)
}

impl Recordings {
    /// A batch's `VkCommandBuffer` for some runs, the first of which has this frame. Its last run
    /// has finished, so none is pending.
    fn commands(
        &mut self,
        work: &Assignment<'_>,
        queue: Queue,
        batch: BatchId,
        runs: &[&RunData],
        spans: &mut Vec<Span>,
    ) -> Result<u64> {
        let inputs = work.executable.replay.recorded_for.get(batch.index());
        let inputs = inputs
            .and_then(Option::as_deref)
            .filter(|_| work.trace.is_none());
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
            empty => empty.insert(work.device.command_pool(queue)?),
        };
        let earlier_spans = spans.len();
        let recorded = Recorded {
            commands: record_batch(work, pool.record().lift()?, batch, runs, spans)?,
            values: inputs.map(|inputs| fingerprint(inputs).collect()),
            _timestamps: spans[earlier_spans..]
                .iter()
                .map(|span| span.ends.clone())
                .collect(),
        };
        let raw = recorded.commands.raw();
        self.batches.insert(key, recorded);
        Ok(raw)
    }
}
