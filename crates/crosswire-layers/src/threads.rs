//! The threads on which steps do their parallel work.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Calls `work`, whose parallel iterators then run in a pool of this crate's own.
///
/// A step must not use rayon's global pool: a caller who waits for runs in a `par_iter` blocks
/// all its threads, and the runs would never finish.
pub(crate) fn in_own_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("layers {index}"));
        builder.build().ok()
    });
    match &*POOL {
        Some(pool) => pool.install(work),
        // The process may start no more threads, but the global pool may have some already.
        None => work(),
    }
}
