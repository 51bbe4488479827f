//! The executor: threads that ask the scheduler's state machine what may be issued, and issue it.
//!
//! One thread issues each GPU lane's work, one watches each lane's timeline, and a pool runs host
//! steps. They share one lock, under which no driver call is made and no user code runs.

mod bell;
mod cuda_lane;
mod engine;
mod frame;
mod kernel;
mod lane;
mod loss;
mod pool;
mod record;
mod replay;
#[cfg_attr(test, path = "../../tests/threads/mod.rs")]
mod sync;
mod threads;
mod twin_lane;
mod vulkan_lane;
mod wait;
mod watcher;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, ErrorKind, Result, StepResult, ensure};
pub(crate) use engine::Engine;
pub(crate) use frame::{After, Frame, RunData, Shared};
pub(crate) use threads::Threads;
pub(crate) use wait::Until;

sync::thread_local! {
    static ON_EXECUTOR: Cell<bool> = const { Cell::new(false) };
}

fn on_executor() -> bool {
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
fn guarded(call: impl FnOnce() -> StepResult) -> Result<()> {
    contained(|| call().map_err(Error::returned))
}

/// Turns a panic into an error. A thread that died of one would never give its ticket back.
fn contained<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied();
        let text = text.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        let message = format!("panicked: {}", text.unwrap_or("(not with a message)"));
        dispose(panic);
        Err(Error::new(ErrorKind::StepFailed, message))
    })
}

/// Drops something whose destructor is user code.
fn dispose<T>(garbage: T) {
    if catch_unwind(AssertUnwindSafe(|| drop(garbage))).is_err() {
        tracing::error!("a destructor panicked on one of the executor's threads");
    }
}
