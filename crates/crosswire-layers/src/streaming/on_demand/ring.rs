//! A queue whose items take ranges of one buffer, in turn. Plain arithmetic.

use std::collections::VecDeque;
use std::ops::Range;

pub(super) struct Ring<T> {
    bytes: usize,
    queue: VecDeque<(Range<usize>, T)>,
}

impl<T> Ring<T> {
    pub fn new(bytes: usize) -> Self {
        let queue = VecDeque::new();
        Self { bytes, queue }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// The items, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.queue.iter().map(|(_, item)| item)
    }

    /// Where an item of this size would start, if there is room.
    pub fn room_for(&self, bytes: usize) -> Option<usize> {
        let (Some((oldest, _)), Some((newest, _))) = (self.queue.front(), self.queue.back()) else {
            return (bytes <= self.bytes).then_some(0);
        };
        let gaps = match newest.start < oldest.start {
            true => [newest.end..oldest.start, 0..0],
            false => [newest.end..self.bytes, 0..oldest.start],
        };
        gaps.into_iter()
            .find(|gap| gap.len() >= bytes)
            .map(|gap| gap.start)
    }

    /// Adds an item at the place that [`room_for`](Self::room_for) gave.
    pub fn push(&mut self, place: Range<usize>, item: T) {
        self.queue.push_back((place, item));
    }

    /// Removes the oldest item, and gives it with its start.
    pub fn pop(&mut self) -> Option<(usize, T)> {
        self.queue
            .pop_front()
            .map(|(place, item)| (place.start, item))
    }

    pub fn clear(&mut self) {
        self.queue.clear();
    }
}

#[test]
fn queued_items_never_overlap_and_fill_most_of_the_ring() {
    let (mut ring, mut random) = (Ring::new(100), fastrand::Rng::with_seed(1));
    for _ in 0..10_000 {
        let bytes = random.usize(1..=20);
        let Some(start) = ring.room_for(bytes) else {
            assert!(ring.iter().map(Range::len).sum::<usize>() > 60);
            for _ in 0..random.usize(1..4) {
                ring.pop();
            }
            continue;
        };
        let place = start..start + bytes;
        let is_apart = |other: &Range<usize>| other.end <= place.start || place.end <= other.start;
        assert!(place.end <= 100 && ring.iter().all(is_apart));
        ring.push(place.clone(), place);
    }
}
