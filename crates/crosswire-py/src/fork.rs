//! A child that was forked after a `Gpu` was opened. It has the executor's and the drivers' locks
//! and memory but none of their threads, so it must never reach them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use pyo3::prelude::*;

use crate::error::invalid;

static OPENED: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);

/// Whether this process is such a child.
pub fn is_forked() -> bool {
    FORKED.load(SeqCst)
}

/// Fails in such a child.
#[pyfunction]
pub fn refuse_if_forked() -> PyResult<()> {
    match is_forked() {
        false => Ok(()),
        true => Err(invalid(
            "this process was forked after a `Gpu` was opened, so it cannot use that one or another\n\
             help: start processes with \"spawn\", or fork before opening a `Gpu`",
        )),
    }
}

/// Notes that the drivers are about to be loaded.
pub fn note_open() -> PyResult<()> {
    OPENED.store(true, SeqCst);
    refuse_if_forked()
}

/// Notes that this process is a new child.
#[pyfunction]
pub fn note_fork() {
    if OPENED.load(SeqCst) {
        FORKED.store(true, SeqCst);
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        skip_inherited_exit_handlers();
    }
}

/// A driver's exit handler may wait for its threads. Handlers run newest first, so this one ends
/// the process after Python has finalised and before any of the parent's.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn skip_inherited_exit_handlers() {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn fflush(stream: *mut c_void) -> c_int;
        safe fn _exit(status: c_int) -> !;
    }
    extern "C" fn leave(status: c_int, _: *mut c_void) {
        // SAFETY: null stands for every open stream.
        unsafe { fflush(null_mut()) };
        _exit(status)
    }
    // SAFETY: Python never unloads an extension module, so the handler stays mapped.
    unsafe { on_exit(leave, null_mut()) };
}
