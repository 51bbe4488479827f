//! Finds what each batch waits for, leaving out edges that other edges imply.
//!
//! The order on a lane implies nothing, since a held batch may be overtaken.

use super::ancestors::Ancestors;
use super::batches::Layout;
use crate::graph::StepId;
use crate::lists::Lists;
use crate::plan::BatchId;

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
