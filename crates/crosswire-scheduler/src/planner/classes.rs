//! Names for sets of blockers, without storing the sets.
//!
//! A class stands for the blockers among a step's ancestors. Equal classes are equal sets. Equal
//! sets may get different classes, which costs a batch and nothing else. A union's class is never
//! below its parts', so sorting by class keeps dependencies in order.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::lists::Lists;

pub(super) type Class = u32;

const EMPTY: Class = 0;
/// How many of its own parts a class remembers as subsets.
const OWN_SUBSETS: usize = 64;
/// Up to how many subsets it fills the list with those of its parts.
const INHERITED_SUBSETS: usize = 12;

pub(super) struct Classes {
    subsets: Lists<Class>,
    unions: FxHashMap<SmallVec<[Class; 4]>, Class>,
    /// The last round in which each class was found inside another.
    covered: Vec<u32>,
    round: u32,
    known: Vec<Class>,
}

impl Classes {
    pub fn new() -> Self {
        let mut classes = Self {
            subsets: Lists::new(),
            unions: FxHashMap::default(),
            covered: Vec::new(),
            round: 0,
            known: Vec::new(),
        };
        classes.add(&[]);
        classes
    }

    /// The union of `parts` and one new blocker.
    pub fn extend(&mut self, parts: &mut Vec<Class>) -> Class {
        normalise(parts);
        self.add(parts)
    }

    /// The union of `parts`.
    pub fn union(&mut self, parts: &mut Vec<Class>) -> Class {
        normalise(parts);
        if parts.len() <= 1 {
            return parts.first().copied().unwrap_or(EMPTY);
        }
        self.round += 1;
        let mut largest = SmallVec::<[Class; 4]>::new();
        for &part in parts.iter() {
            if self.covered[part as usize] != self.round {
                largest.push(part);
            }
            for &subset in &self.subsets[part as usize] {
                self.covered[subset as usize] = self.round;
            }
        }
        if let [only] = largest[..] {
            return only;
        }
        let next = self.subsets.len() as Class;
        let class = *self.unions.entry(largest).or_insert(next);
        if class == next {
            self.add(parts);
        }
        class
    }

    fn add(&mut self, parts: &[Class]) -> Class {
        self.known.clear();
        self.known.extend(parts.iter().take(OWN_SUBSETS));
        for &subset in parts.iter().flat_map(|&part| &self.subsets[part as usize]) {
            if self.known.len() >= INHERITED_SUBSETS {
                break;
            }
            if !self.known.contains(&subset) {
                self.known.push(subset);
            }
        }
        self.subsets.push(&self.known);
        self.covered.push(0);
        self.subsets.len() as Class - 1
    }
}

/// Leaves the distinct non-empty classes, newest first.
fn normalise(parts: &mut Vec<Class>) {
    parts.retain(|&part| part != EMPTY);
    parts.sort_unstable_by(|a, b| b.cmp(a));
    parts.dedup();
}
