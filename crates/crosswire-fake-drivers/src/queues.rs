//! Both drivers' queues, and the timelines that join them.
//!
//! Work runs only when the host asks about it, which is as late as it may. So whatever is freed or
//! reused without asking is caught while still in use.

use std::time::{Duration, Instant};

use crate::records::{Queues, Side, Timeline, Work};
use crate::state::{State, fake_drivers_state, lock};

/// Runs the queues until `done` gives a result, or until the time is up.
pub(crate) fn block<T>(timeout: Duration, done: impl Fn(&State) -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let mut state = lock(fake_drivers_state());
        state.advance();
        match done(&state) {
            None if start.elapsed() < timeout => drop(state),
            result => return result,
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl State {
    /// How many timelines are short of a value whose signal was issued.
    pub fn lagging(&mut self) -> usize {
        self.advance();
        let timelines = self.queues.timelines.values();
        timelines.filter(|line| line.reached < line.issued).count()
    }

    pub(crate) fn enqueue(&mut self, side: Side, queue: u64, work: Work) {
        match work {
            Work::Wait(line, value) if self.timeline(line).issued < value => {
                self.complain("a wait was issued before its signal");
            }
            Work::Signal(line, value) if self.timeline(line).issued >= value => {
                self.complain("a timeline's values do not rise");
            }
            Work::Signal(line, value) => self.timeline(line).issued = value,
            _ => {}
        }
        let pending = self.queues.pending.entry((side, queue));
        pending.or_default().push_back(work);
    }

    pub(crate) fn timeline(&mut self, handle: u64) -> &mut Timeline {
        if !self.queues.timelines.contains_key(&handle) {
            self.complain("the timeline is not alive");
        }
        self.queues.timelines.entry(handle).or_default()
    }

    pub(crate) fn signal_from_host(&mut self, handle: u64, value: u64) {
        let overtakes = (self.queues.pending.values().flatten())
            .any(|work| matches!(*work, Work::Signal(line, at) if line == handle && at <= value));
        // A lost device does not say how far it came, so the host cannot know.
        if overtakes || (self.timeline(handle).reached >= value && !self.vulkan.lost) {
            self.complain("the value is not between the current one and those still to come");
        }
        let line = self.timeline(handle);
        (line.reached, line.issued) = (line.reached.max(value), line.issued.max(value));
    }

    pub(crate) fn has_work(&self, side: Side, queue: u64) -> bool {
        (self.queues.pending.get(&(side, queue))).is_some_and(|pending| !pending.is_empty())
    }

    pub(crate) fn check_unused(&mut self, handle: u64) {
        let uses = |work: &Work| match *work {
            Work::Wait(used, _) | Work::Signal(used, _) | Work::Use(used) => used == handle,
            Work::Copy(..) => false,
        };
        if self.queues.pending.values().flatten().any(uses) {
            self.complain("unfinished work uses the object");
            // That work could touch freed memory.
            self.queues.pending.clear();
        }
    }

    /// Runs all the work that can run.
    pub(crate) fn advance(&mut self) {
        let Queues { timelines, pending } = &mut self.queues;
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for (&(side, _), queue) in pending.iter_mut() {
                while let Some(work) = queue.front().filter(|_| self.stalled != Some(side)) {
                    match *work {
                        Work::Wait(line, value) if timelines[&line].reached < value => break,
                        Work::Signal(..) if self.mute && side == Side::Cuda => {}
                        Work::Signal(line, value) => {
                            timelines.entry(line).or_default().reached = value;
                        }
                        // SAFETY: the copy's `Use`s follow it, so its memory has not been freed.
                        Work::Copy(from, to, bytes) => unsafe {
                            std::ptr::copy(from as *const u8, to as *mut u8, bytes);
                        },
                        _ => {}
                    }
                    queue.pop_front();
                    moved = true;
                }
            }
        }
    }
}
