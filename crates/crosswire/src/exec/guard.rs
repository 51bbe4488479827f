//! Running user code on the executor's threads, which it must neither kill nor deadlock.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::sync::{Builder, JoinHandle};
use crate::error::{Error, ErrorKind, Result, StepResult, ensure};
use crate::step::StepDecl;

super::sync::thread_local! {
    static ON_EXECUTOR: Cell<bool> = const { Cell::new(false) };
}

/// Starts one of the executor's threads.
pub(super) fn spawn(name: String, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let body = || {
        ON_EXECUTOR.with(|flag| flag.set(true));
        body();
    };
    // As much as a main thread has: closures may run Python, or a model's whole forward pass.
    let builder = Builder::new().name(name).stack_size(8 << 20);
    builder.spawn(body).map_err(|error| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("could not start a thread: {error}"),
        )
    })
}

pub(super) fn on_executor() -> bool {
    ON_EXECUTOR.with(Cell::get)
}

/// A closure that waited for a run could be holding up the very lane that the run needs.
pub(crate) fn refuse_inside_step() -> Result<()> {
    ensure!(
        !on_executor(),
        "a step's closure cannot wait for a run, which may need this very thread\n\
         help: send the run to another thread, or do the work in a later step"
    );
    Ok(())
}

/// Calls user code, and turns its error or panic into ours. Printing its error is user code too.
pub(super) fn guarded(call: impl FnOnce() -> StepResult) -> Result<()> {
    contained(|| call().map_err(Error::returned))
}

/// Turns a panic into an error. A thread that died of one would never give its ticket back.
pub(super) fn contained<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied();
        let text = text.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        let message = format!("panicked: {}", text.unwrap_or("(not with a message)"));
        dispose(panic);
        Err(Error::new(ErrorKind::StepFailed, message))
    })
}

/// Drops something whose destructor is user code.
pub(super) fn dispose<T>(garbage: T) {
    if catch_unwind(AssertUnwindSafe(|| drop(garbage))).is_err() {
        tracing::error!("a destructor panicked on one of the executor's threads");
    }
}

/// Issues one step under its name, and names it in any error.
pub(super) fn named<T>(step: &StepDecl, issue: impl FnOnce() -> Result<T>) -> Result<T> {
    let issued = contained(|| {
        let _span = tracing::trace_span!("step", label = step.label).entered();
        issue()
    });
    issued.map_err(|error| error.in_step(&step.label))
}
