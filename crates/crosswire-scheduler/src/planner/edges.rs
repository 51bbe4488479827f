//! Finds what each batch waits for, leaving out edges that other edges imply.
//!
//! The order on a lane implies nothing, since a held batch may be overtaken.

use super::batches::Layout;
use crate::graph::StepId;
use crate::lists::Lists;
use crate::plan::BatchId;

const WORDS: usize = 16;
/// How far back ancestors are tracked. A longer edge is kept, which is always safe.
pub(super) const WINDOW: usize = WORDS * 64;

pub(super) fn reduce(layout: &Layout, dependencies: &Lists<StepId>) -> Lists<BatchId> {
    let mut waits = Lists::new();
    let mut ancestors = Ancestors::new(layout.members.len());
    let mut needed = Vec::new();
    for index in 0..layout.members.len() {
        let batch = BatchId(index as u32);
        let before = layout.members[index]
            .iter()
            .flat_map(|step| &dependencies[step.index()]);
        needed.clear();
        needed.extend(
            before
                .map(|step| layout.spots[step.index()].batch)
                .filter(|&b| b != batch),
        );
        // Latest first, since only a later batch can imply an earlier one.
        needed.sort_unstable_by(|a, b| b.cmp(a));
        needed.dedup();
        ancestors.begin(batch);
        needed.retain(|&earlier| {
            let implied = ancestors.precedes(earlier, batch);
            if !implied {
                ancestors.follow(earlier);
            }
            !implied
        });
        needed.reverse();
        waits.push(&needed);
    }
    waits
}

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

fn first_word(batch: usize) -> usize {
    (batch / 64).saturating_sub(WORDS - 1)
}
