//! Waking one of the executor's threads.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::sync::{AtomicBool, Parker, Unparker};

/// Tells a thread to look for work.
pub(super) struct Bell {
    rung: AtomicBool,
    unparker: Unparker,
}

impl Bell {
    pub fn new(parker: &Parker) -> Self {
        Self {
            rung: AtomicBool::new(false),
            unparker: parker.unparker().clone(),
        }
    }

    pub fn ring(&self) {
        if !self.rung.swap(true, Ordering::AcqRel) {
            self.unparker.unpark();
        }
    }

    /// Returns once the bell has rung since the last call. Waking a parked thread takes tens of
    /// microseconds, so a thread that expects work soon spins first.
    pub fn wait(&self, parker: &Parker, spin: Duration) {
        let start = Instant::now();
        while !self.rung.load(Ordering::Acquire) && start.elapsed() < spin {
            std::hint::spin_loop();
        }
        while !self.rung.swap(false, Ordering::AcqRel) {
            parker.park();
        }
    }
}
