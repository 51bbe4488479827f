//! The crate's locks, and the one order in which a thread may hold several.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

/// A lock's place in the order. While a thread holds one lock, it takes only later ones. Debug
/// builds check that at every use.
///
/// The lock that opening a `Gpu` holds comes before all of these, and the driver crates' after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// A frame's command buffers or CUDA graphs.
    ReplayCache,
    /// A user's closure. The user's code runs under this lock and the one before, and no other.
    Closure,
    /// What a public handle keeps for itself.
    Handle,
    /// A window's swapchain.
    Window,
    /// What has been compiled of a shader or a kernel.
    Program,
    /// The issuing of a relay's next value.
    Relay,
    /// Set-up work that the GPU has not finished.
    SetUps,
    /// CUDA's imports and registrations of Vulkan's memory.
    Imports,
    /// The values that the host has signalled for a lost API.
    Released,
    /// The executor's state. No driver is called under it.
    Executor,
    /// A trace's timestamps that have not been read.
    TraceClocks,
    /// A trace's finished spans.
    TraceLog,
    /// A heap's list of allocations, or an allocation's free ranges.
    Heap,
    /// A timeline's CUDA events.
    Events,
}

thread_local! {
    /// A bit for each rank that this thread holds.
    static HELD: Cell<u32> = const { Cell::new(0) };
}

/// Notes that this thread holds a rank, until it is dropped.
struct Holding(Rank);

impl Holding {
    #[track_caller]
    fn new(rank: Rank) -> Self {
        let held = HELD.get();
        assert!(
            held >> rank as u32 == 0,
            "a lock of rank {rank:?} was taken under one that is not earlier"
        );
        HELD.set(held | 1 << rank as u32);
        Self(rank)
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        HELD.set(HELD.get() & !(1 << self.0 as u32));
    }
}

/// A lock with a [`Rank`].
pub(crate) struct Mutex<T: ?Sized> {
    rank: Rank,
    inner: parking_lot::Mutex<T>,
}

pub(crate) struct MutexGuard<'a, T: ?Sized> {
    inner: parking_lot::MutexGuard<'a, T>,
    _holding: Option<Holding>,
}

impl<T> Mutex<T> {
    pub const fn new(rank: Rank, value: T) -> Self {
        let inner = parking_lot::Mutex::new(value);
        Self { rank, inner }
    }
}

impl<T: ?Sized> Mutex<T> {
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        // In unit tests, a model checker runs many threads on one of the system's.
        let checks = cfg!(debug_assertions) && !cfg!(test);
        let _holding = checks.then(|| Holding::new(self.rank));
        let inner = self.inner.lock();
        MutexGuard { inner, _holding }
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

/// Waits for a change to what a [`Mutex`] guards.
#[derive(Default)]
pub(crate) struct Condvar(parking_lot::Condvar);

#[cfg_attr(test, expect(dead_code, reason = "the model checker has its own"))]
impl Condvar {
    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    pub fn wait_until<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        deadline: std::time::Instant,
    ) -> parking_lot::WaitTimeoutResult {
        self.0.wait_until(&mut guard.inner, deadline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_taken_in_rising_order_only() {
        let is_refused = |rank| std::panic::catch_unwind(|| drop(Holding::new(rank))).is_err();
        let executor = Holding::new(Rank::Executor);
        assert!(!is_refused(Rank::TraceLog));
        assert!(is_refused(Rank::Executor) && is_refused(Rank::Closure));
        drop(executor);
        assert!(!is_refused(Rank::Closure));
    }
}
