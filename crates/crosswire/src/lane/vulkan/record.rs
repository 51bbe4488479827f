//! Recording one batch of a plan into a Vulkan command buffer.

use crosswire_scheduler::{Access, BatchId, Instruction};
use crosswire_vulkan::{Commands, Handover, Recorder};
use smallvec::SmallVec;

use super::VulkanForm;
use crate::error::{Lift, Result};
use crate::ir::Operand;
use crate::lane::call::named;
use crate::lane::{Assignment, RunData, Step};
use crate::trace::Span;

/// A batch that is being recorded for one run.
///
/// Its `unsafe` blocks all rest on the same facts: lowering checked each step's operands, `submit`
/// checked per-run memory, and the run keeps all of it alive.
struct Batch<'a> {
    work: &'a Assignment<'a>,
    id: BatchId,
    run: &'a RunData,
}

/// Records a batch for several runs that do not depend on each other, which share its barriers.
pub(super) fn record_batch(
    work: &Assignment<'_>,
    mut recorder: Recorder<'_>,
    id: BatchId,
    runs: &[&RunData],
    spans: &mut Vec<Span>,
) -> Result<Commands> {
    let executable = work.executable;
    let batches = || runs.iter().map(|run| Batch { work, id, run });
    let handovers = |recorder: &mut Recorder<'_>, release| -> Vec<_> {
        batches()
            .flat_map(|batch| batch.handovers(recorder, release))
            .collect()
    };
    // Earlier batches on this queue are ordered by the acquire's barrier, not by a semaphore.
    let taken = handovers(&mut recorder, false);
    // SAFETY: see `Batch`.
    unsafe { recorder.acquire(&taken) };
    for instruction in &executable.outline.plan.batches[id.index()].ops {
        match instruction {
            Instruction::Barrier => recorder.barrier(),
            Instruction::Step(step) => {
                let step = &executable.steps[step.index()];
                batches().try_for_each(|batch| batch.step(&mut recorder, step, spans))?;
            }
            Instruction::Acquire(_) | Instruction::Release(_) => {}
        }
    }
    let operands = executable.steps_of(id).flat_map(|step| &step.op.operands);
    let mut written = operands
        .filter(|operand| operand.writes())
        .filter_map(Operand::resource);
    let for_host =
        work.device.is_software() || written.any(|resource| executable.resources[resource].on_host);
    let given = handovers(&mut recorder, true);
    // SAFETY: see `Batch`.
    unsafe { recorder.release(&given, for_host) };
    recorder.finish().lift()
}

impl<'a> Batch<'a> {
    fn step(&self, recorder: &mut Recorder<'_>, step: &Step, spans: &mut Vec<Span>) -> Result<()> {
        let (Assignment { device, trace, .. }, op) = (self.work, &step.op);
        let from = trace
            .map(|trace| trace.stamp(device, recorder))
            .transpose()?;
        // SAFETY: see `Batch`.
        let record = |recorder: &mut Recorder<'_>| unsafe {
            VulkanForm::of(step).record(op, self.run, device, recorder)
        };
        named(op, || recorder.labelled(&op.label, record))?;
        if let (Some(from), Some(trace)) = (from, trace) {
            let to = trace.stamp(device, recorder)?;
            spans.push(Span::new(&op.label, self.run.number, from, to));
        }
        Ok(())
    }

    /// What the batch takes from CUDA, or with `release` gives back. Twins' copies are updated here.
    fn handovers(&self, recorder: &mut Recorder<'_>, release: bool) -> Vec<Handover<'a>> {
        let executable = self.work.executable;
        // What the batch borrows from the application, or returns to it, is not CUDA's at that end.
        let at_this_end = |step: &&Step| matches!(VulkanForm::of(step), VulkanForm::Borrow { returning } if *returning == release);
        let borrows = executable.steps_of(self.id).filter(at_this_end);
        let applications: SmallVec<[_; 4]> = borrows.flat_map(|step| step.op.resources()).collect();
        let instructions = &executable.outline.plan.batches[self.id.index()].ops;
        let accesses = instructions
            .iter()
            .filter_map(|instruction| match instruction {
                Instruction::Acquire(access) if !release => Some(access),
                Instruction::Release(access) if release => Some(access),
                _ => None,
            });
        let (mut items, mut copied) = (Vec::new(), false);
        for Access {
            resource,
            range,
            mode,
        } in accesses.filter(|access| !applications.contains(&access.resource.index()))
        {
            let backing = self.run.backing(resource.0);
            let span = backing
                .address
                .slice(range.start, range.end - range.start)
                .span;
            let image =
                (backing.image.as_ref()).map(|image| (image.vulkan(), image.desc.levels_in(range)));
            let twins_copy = match image {
                Some(_) => self.work.device.is_software().then_some(span),
                None => (backing.copy_for_twins).map(|whole| crosswire_vulkan::Span {
                    offset: whole.offset + range.start,
                    bytes: span.bytes,
                    ..whole
                }),
            };
            let Some(twins_copy) = twins_copy else {
                items.extend(match image {
                    Some((image, levels)) => Some(Handover::Image(image, levels)),
                    None => (span.bytes > 0).then_some(Handover::Buffer(span)),
                });
                continue;
            };
            if release && !mode.writes() {
                continue;
            }
            if !copied {
                recorder.barrier();
            }
            // SAFETY: see `Batch`; the twins' copy has the size of this range at this offset.
            unsafe {
                match (image, release) {
                    (Some((image, levels)), _) => {
                        recorder.copy_texels(twins_copy, image, levels, release)
                    }
                    (None, true) => recorder.copy(span, twins_copy),
                    (None, false) => recorder.copy(twins_copy, span),
                }
            }
            copied = true;
        }
        items
    }
}
