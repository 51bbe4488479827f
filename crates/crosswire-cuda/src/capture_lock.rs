//! Keeps captures apart from libraries that wait for the whole device.
//!
//! CUDA refuses such a wait while any thread captures, and spoils that capture too.

use std::cell::Cell;
use std::time::Duration;

use parking_lot::RwLock;

/// Only a captured closure that itself waits for the pause can make it last this long.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

static CAPTURES: RwLock<()> = RwLock::new(());

thread_local! {
    static IS_PAUSING: Cell<bool> = const { Cell::new(false) };
}

/// Allows a capture while it lives, or is `None` during [`without_captures`]. It never waits.
pub fn capture_permit() -> Option<impl Sized> {
    CAPTURES.try_read()
}

/// Calls `work` once the permitted captures and other threads' pauses have ended, and permits none meanwhile.
pub fn without_captures<T>(work: impl FnOnce() -> T) -> T {
    let was_pausing = IS_PAUSING.replace(true);
    let _pause = (!was_pausing).then(|| CAPTURES.try_write_for(LONGEST_WAIT));
    let result = work();
    IS_PAUSING.set(was_pausing);
    result
}

#[test]
fn a_pause_waits_for_a_capture_and_then_permits_none() {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    let (permit, has_captured) = (capture_permit().unwrap(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let nested =
            || without_captures(|| has_captured.load(SeqCst) && capture_permit().is_none());
        let pause = scope.spawn(move || without_captures(nested));
        while capture_permit().is_some() {
            std::thread::yield_now();
        }
        has_captured.store(true, SeqCst);
        drop(permit);
        assert!(pause.join().unwrap());
    });
    assert!(capture_permit().is_some());
}
