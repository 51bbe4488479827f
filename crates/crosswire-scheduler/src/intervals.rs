//! A map from disjoint byte ranges to values. Every range passed in must be non-empty.
//!
//! Unlike `rangemap`, which the verifier uses, it edits values in place and never compares them.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct IntervalMap<T> {
    /// Each piece's start and value, by its end.
    pieces: BTreeMap<u64, (u64, T)>,
}

impl<T: Clone + Default> IntervalMap<T> {
    /// The parts of `range` in order, each with its value, or `None` for a gap.
    pub fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Option<&T>)> {
        let mut pieces = self.pieces.range(range.start + 1..).peekable();
        let mut at = range.start;
        std::iter::from_fn(move || {
            if at >= range.end {
                return None;
            }
            let (end, value) = match pieces.next_if(|(_, (start, _))| *start <= at) {
                Some((end, (_, value))) => (*end, Some(value)),
                None => (
                    pieces.peek().map_or(range.end, |(_, (start, _))| *start),
                    None,
                ),
            };
            let part = at..end.min(range.end);
            at = part.end;
            Some((part, value))
        })
    }

    /// Gives the whole of `range` one value.
    pub fn set(&mut self, range: Range<u64>, value: T) {
        if let Some(old) = self.exactly(&range) {
            *old = value;
            return;
        }
        self.split(range.start);
        self.split(range.end);
        self.pieces
            .extract_if(range.start + 1..=range.end, |_, _| true)
            .for_each(drop);
        self.pieces.insert(range.end, (range.start, value));
    }

    /// Edits every part of `range`, gaps as the default value, and keeps those for which `edit`
    /// returns true.
    pub fn edit(&mut self, range: Range<u64>, mut edit: impl FnMut(&mut T) -> bool) {
        if let Some(value) = self.exactly(&range) {
            if !edit(value) {
                self.pieces.remove(&range.end);
            }
            return;
        }
        self.split(range.start);
        self.split(range.end);
        let gaps = self
            .parts(range.clone())
            .filter(|(_, value)| value.is_none());
        for gap in gaps.map(|(gap, _)| gap).collect::<Vec<_>>() {
            self.pieces.insert(gap.end, (gap.start, T::default()));
        }
        let ends = range.start + 1..=range.end;
        self.pieces
            .extract_if(ends, |_, (_, value)| !edit(value))
            .for_each(drop);
    }

    pub fn clear(&mut self) {
        // Popping the only piece keeps the tree's root, which saves an allocation a resource.
        if self.pieces.len() > 1 {
            self.pieces.clear();
        }
        self.pieces.pop_first();
    }

    fn exactly(&mut self, range: &Range<u64>) -> Option<&mut T> {
        let (start, value) = self.pieces.get_mut(&range.end)?;
        (*start == range.start).then_some(value)
    }

    fn split(&mut self, at: u64) {
        if let Some((&end, (start, value))) = self.pieces.range_mut(at..).next()
            && *start < at
            && at < end
        {
            let left = (std::mem::replace(start, at), value.clone());
            self.pieces.insert(at, left);
        }
    }
}
