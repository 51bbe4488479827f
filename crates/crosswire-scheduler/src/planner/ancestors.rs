//! Which recent batches precede which, in constant memory.

use crate::plan::BatchId;

const WORDS: usize = 16;
/// How far back ancestors are tracked. Beyond it no path is known, which is always safe.
pub(super) const WINDOW: usize = WORDS * 64;

/// The recent ancestors of recent batches, as a ring of bit sets that are rings themselves.
pub(super) struct Ancestors {
    rows: Vec<[u64; WORDS]>,
    current: usize,
}

impl Ancestors {
    pub fn new(batches: usize) -> Self {
        Self {
            rows: vec![[0; WORDS]; batches.min(WINDOW)],
            current: 0,
        }
    }

    /// Moves on to the next batch.
    pub fn begin(&mut self, batch: BatchId) {
        self.current = batch.index();
        self.rows[self.current % WINDOW] = [0; WORDS];
    }

    /// Adds an edge from `earlier` to the current batch.
    pub fn follow(&mut self, earlier: BatchId) {
        let earlier = earlier.index();
        if earlier / 64 < first_word(self.current) {
            return;
        }
        let inherited = self.rows[earlier % WINDOW];
        let row = &mut self.rows[self.current % WINDOW];
        for word in first_word(self.current)..=earlier / 64 {
            row[word % WORDS] |= inherited[word % WORDS];
        }
        row[earlier / 64 % WORDS] |= 1 << (earlier % 64);
    }

    /// Whether a path is known from `earlier` to `later`, which has begun.
    pub fn precedes(&self, earlier: BatchId, later: BatchId) -> bool {
        let (earlier, later) = (earlier.index(), later.index());
        earlier < later
            && self.current - later < WINDOW
            && earlier / 64 >= first_word(later)
            && self.rows[later % WINDOW][earlier / 64 % WORDS] & (1 << (earlier % 64)) != 0
    }
}

/// The oldest word of bits that a batch's row still holds.
fn first_word(batch: usize) -> usize {
    (batch / 64).saturating_sub(WORDS - 1)
}
