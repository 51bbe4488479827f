//! Telling GPUs, graphs and memory apart.

use std::sync::atomic::{AtomicU64, Ordering};

/// A number that no other call in this process returns. Handles carry one to name their owner.
pub(crate) fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
