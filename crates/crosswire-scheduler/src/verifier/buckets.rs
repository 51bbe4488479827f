//! Items filed under small integer keys, as linked lists in one vector.
//!
//! The planner's `Lists` would nearly do, but a fault in shared code could hide itself.

const END: u32 = u32::MAX;

pub(super) struct Buckets<T> {
    newest: Vec<u32>,
    links: Vec<(u32, T)>,
}

impl<T> Buckets<T> {
    pub fn new(keys: usize) -> Self {
        Self {
            newest: vec![END; keys],
            links: Vec::with_capacity(keys),
        }
    }

    pub fn add(&mut self, key: usize, item: T) {
        let older = std::mem::replace(&mut self.newest[key], self.links.len() as u32);
        self.links.push((older, item));
    }

    /// A key's items, newest first.
    pub fn get(&self, key: usize) -> impl Iterator<Item = &T> + Clone {
        let link = |at: u32| self.links.get(at as usize);
        std::iter::successors(link(self.newest[key]), move |(older, _)| link(*older))
            .map(|(_, item)| item)
    }
}
