//! Checks what a run is given against what its graph declared.

use crosswire_cuda::Event;
use crosswire_scheduler::Lane;

use crate::backend::Backend;
use crate::compile::Compiled;
use crate::decl::{Given, Held, Home, ImageDesc, Value};
use crate::error::{Error, Lift, Result, ensure};
use crate::exec::After;

/// Sorts values into the inputs, by index, and what the run must follow.
pub(super) fn sort(compiled: &Compiled, values: Vec<Value>) -> Result<(Vec<Held>, Vec<Given>)> {
    let (mut held, mut after) = (vec![None; compiled.inputs.len()], Vec::new());
    for Value(given) in values {
        let Given::Input(input, value) = given else {
            after.push(given);
            continue;
        };
        ensure!(
            input.graph == compiled.outline.graph,
            "a value was given for an input of another graph"
        );
        let decl = &compiled.inputs[input.index as usize];
        if let Some(most) = decl.most {
            let size: u32 = bytemuck::pod_read_unaligned(value.identity());
            ensure!(
                size <= most,
                "size {:?} is {size}, but was declared to be {most} at most",
                decl.label
            );
        }
        ensure!(
            held[input.index as usize].replace(value).is_none(),
            "input {:?} was given twice",
            decl.label
        );
    }
    let present = held.into_iter().zip(&compiled.inputs).map(|(value, decl)| {
        value.ok_or_else(|| {
            Error::invalid(format!(
                "input {:?} was given no value\nhelp: pass its `set(..)` to `submit`",
                decl.label
            ))
        })
    });
    Ok((present.collect::<Result<_>>()?, after))
}

/// Checks the memory that a run names for its arguments and what it borrows.
pub(super) fn check_memory(backend: &Backend, compiled: &Compiled, values: &[Held]) -> Result<()> {
    if !values.iter().any(|value| matches!(value, Held::Memory(_))) {
        return Ok(());
    }
    let mut names = std::collections::HashMap::new();
    for (decl, needs) in compiled.resources.iter().zip(&compiled.needs) {
        let stored = match &decl.home {
            Home::Imported(stored) => stored,
            Home::Argument(input) | Home::Borrowed(input) => values[input.index as usize].memory(),
            _ => continue,
        };
        let (slot, given) = (&decl.label, &stored.label);
        stored.check_owner(backend)?;
        if let Some(other) = names.insert(stored.key, slot) {
            return Err(Error::invalid(format!(
                "{given:?} was given as both {other:?} and {slot:?} in one run"
            )));
        }
        if let (Some(wanted), Some(found)) = (decl.image, stored.desc().map(ImageDesc)) {
            ensure!(
                wanted == found,
                "{slot:?} is {wanted}, but {given:?} is {found}"
            );
        }
        ensure!(
            stored.bytes >= decl.bytes,
            "{slot:?} has {} bytes, but {given:?} has only {}",
            decl.bytes,
            stored.bytes
        );
        needs.check(stored, &compiled.steps)?;
    }
    Ok(())
}

/// Turns the application's streams and semaphores into signals that every lane can wait for.
pub(super) fn relay(backend: &Backend, compiled: &Compiled, given: Vec<Given>) -> Result<After> {
    let mut after = After::default();
    for given in given {
        match (given, &backend.cuda) {
            (Given::AfterSemaphore(semaphore, value), _) => {
                ensure!(semaphore != 0, "the semaphore to wait for is null");
                after.vulkan = Some(backend.relay_vulkan(Some((semaphore, value)))?);
            }
            (Given::AfterStream(stream), Some(cuda)) => {
                let event = Event::new(&cuda.context).lift()?;
                // SAFETY: `Value::after_stream` asks that the stream is alive, and of this context.
                unsafe { event.record_raw(stream as *mut _) }.lift()?;
                let stages = &compiled.outline.plan.stages;
                if stages
                    .iter()
                    .any(|stage| !matches!(stage.lane, Lane::Cuda | Lane::Host))
                {
                    after.cuda = Some(backend.relay_cuda(Some(&event))?);
                }
                after.events.push(event);
            }
            // Without CUDA there are no streams, and the host's own work is already done.
            _ => {}
        }
    }
    Ok(after)
}
