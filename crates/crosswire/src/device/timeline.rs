//! A timeline: a rising value with one signaller, kept in a Vulkan semaphore or in CUDA events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crosswire_cuda::{Event, Stream, TimelineSemaphore, beside_captures};

use crate::error::{Lift, Result};
use crate::locks::{Mutex, Rank};

/// A semaphore, and CUDA's import of it, which goes first.
pub(super) struct Semaphore {
    pub cuda: Option<TimelineSemaphore>,
    pub vulkan: crosswire_vulkan::Timeline,
}

/// If it has a semaphore, that holds every value. A stream may also mark values with events, for
/// other streams to wait on. Without a semaphore it marks them all.
pub(super) struct Timeline {
    pub semaphore: Option<Semaphore>,
    events: Mutex<Events>,
    /// Whether a CUDA stream is its signaller.
    from_stream: bool,
    /// The highest value that it has been seen to reach.
    seen: AtomicU64,
}

#[derive(Default)]
struct Events {
    /// The recorded events whose values have not been seen, lowest first.
    marks: VecDeque<(u64, Arc<Event>)>,
    spare: Vec<Arc<Event>>,
}

/// About a microsecond, in which others can take a lock.
pub(crate) fn pause() {
    (0..32).for_each(|_| std::hint::spin_loop());
}

impl Timeline {
    pub fn new(semaphore: Option<Semaphore>, from_stream: bool) -> Self {
        Self {
            semaphore,
            events: Mutex::new(Rank::Events, Events::default()),
            from_stream,
            seen: AtomicU64::new(0),
        }
    }

    /// The value reached so far.
    pub fn value(&self) -> Result<u64> {
        if let Some(semaphore) = &self.semaphore {
            let value = semaphore.vulkan.value().lift()?;
            self.seen.fetch_max(value, SeqCst);
            return Ok(value);
        }
        while let Some((value, event)) = self.mark(|_| true)
            && beside_captures(|| event.is_done()).lift()?
        {
            self.seen.fetch_max(value, SeqCst);
        }
        Ok(self.seen.load(SeqCst))
    }

    pub fn has_reached(&self, value: u64) -> Result<bool> {
        Ok(self.seen.load(SeqCst) >= value || self.value()? >= value)
    }

    /// Waits on the host, at first by spinning, and says whether the value came in time.
    pub fn wait(&self, value: u64, timeout: Duration, spin: Duration) -> Result<bool> {
        const NAPS: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(1)];
        let start = Instant::now();
        // NVIDIA's driver takes 10 ms to wake a Vulkan wait for a signal of CUDA's, and CUDA's own
        // waits have no time-out. So a stream's timeline is polled.
        let wakes = self.semaphore.as_ref().filter(|_| !self.from_stream);
        loop {
            let waited = start.elapsed();
            if let Some(semaphore) = wakes.filter(|_| waited >= spin) {
                let left = timeout.saturating_sub(waited);
                return semaphore.vulkan.wait(value, left).lift();
            }
            match self.has_reached(value)? {
                false if waited < timeout.min(spin) => pause(),
                false if waited < timeout => {
                    std::thread::sleep((waited / 512).clamp(NAPS[0], NAPS[1]))
                }
                came => return Ok(came),
            }
        }
    }

    /// The event that marks `value`, unless there is none or the value has been reached.
    pub fn event(&self, value: u64) -> Option<Arc<Event>> {
        self.mark(|marked| marked == value).map(|(_, event)| event)
    }

    /// The first unreached mark whose value is `wanted`.
    fn mark(&self, wanted: impl Fn(u64) -> bool) -> Option<(u64, Arc<Event>)> {
        let mut events = self.events.lock();
        self.retire(&mut events);
        events
            .marks
            .iter()
            .find(|(value, _)| wanted(*value))
            .cloned()
    }

    fn retire(&self, events: &mut Events) {
        let seen = self.seen.load(SeqCst);
        while let Some((_, event)) = events.marks.pop_front_if(|(value, _)| *value <= seen) {
            events.spare.push(event);
        }
    }

    /// Signals `value` behind a stream's work. With `for_streams`, an event marks it too.
    pub fn signal_on(&self, stream: &Stream, value: u64, for_streams: bool) -> Result<()> {
        if for_streams || self.semaphore.is_none() {
            let spare = {
                let mut events = self.events.lock();
                self.retire(&mut events);
                // Whoever else holds an event is about to ask about its old value.
                let unused = events
                    .spare
                    .iter()
                    .rposition(|event| Arc::strong_count(event) == 1);
                unused.map(|index| events.spare.swap_remove(index))
            };
            let new = || Event::new(stream.context()).map(Arc::new);
            let event = spare.map_or_else(new, Ok).lift()?;
            stream.record(&event).lift()?;
            self.events.lock().marks.push_back((value, event));
        }
        match self.imported() {
            Some(semaphore) => stream.signal(semaphore, value).lift().map(drop),
            None => Ok(()),
        }
    }

    /// Makes a stream wait for `value`.
    ///
    /// # Safety
    ///
    /// Its signal has been handed to a driver.
    pub unsafe fn hold_back(&self, stream: &Stream, value: u64) -> Result<()> {
        let event = self.from_stream.then(|| self.event(value)).flatten();
        match (event, self.imported()) {
            (Some(event), _) => stream.wait_event(&event).lift(),
            (None, Some(_)) if self.from_stream && self.seen.load(SeqCst) >= value => Ok(()),
            (None, Some(semaphore)) => {
                // SAFETY: the caller vouches for the signal.
                let issued = unsafe { crosswire_cuda::Issued::assume(value) };
                stream.wait(semaphore, issued).lift()
            }
            (None, None) => Ok(()),
        }
    }

    /// # Safety
    ///
    /// `value` is above the current value, and below every signal that is still to happen.
    pub unsafe fn signal_from_host(&self, value: u64) -> Result<()> {
        if let Some(semaphore) = &self.semaphore {
            // SAFETY: the caller vouches for the value.
            unsafe { semaphore.vulkan.signal(value) }.lift()?;
        }
        self.seen.fetch_max(value, SeqCst);
        Ok(())
    }

    fn imported(&self) -> Option<&TimelineSemaphore> {
        self.semaphore.as_ref()?.cuda.as_ref()
    }
}
