//! What running the steps one by one gives, and which steps depend on which, byte by byte.

use std::collections::HashMap;

use crosswire_scheduler::*;

use crate::random::{CELLS, SHARED};

/// A set of steps, numbered through all runs in submission order.
pub type Steps = u128;

pub type Cells = [u64; CELLS];

/// Runs step `number` on the memory that `place` picks, and returns a digest of what it read.
pub fn execute(
    step: &Step,
    number: usize,
    memory: &mut [Cells],
    place: impl Fn(ResourceId) -> usize,
) -> u64 {
    let mix = |a: u64, b: u64| (a.rotate_left(23) ^ b).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut digest = mix(1, number as u64);
    for access in step.accesses.iter().filter(|access| access.mode.reads()) {
        let cells = &memory[place(access.resource)];
        digest = access
            .range
            .clone()
            .fold(digest, |sum, at| mix(sum, cells[at as usize]));
    }
    for access in step.accesses.iter().filter(|access| access.mode.writes()) {
        for at in access.range.clone() {
            memory[place(access.resource)][at as usize] = mix(digest, at + 1);
        }
    }
    digest
}

#[derive(Default)]
pub struct Oracle {
    /// The shared resources, then each run's own, after all runs.
    pub memory: Vec<Cells>,
    /// Where each run's resources begin in `memory`.
    pub bases: Vec<usize>,
    pub digests: Vec<u64>,
    /// Each step's ancestors, itself included.
    pub ancestors: Vec<Steps>,
    /// The steps whose writes each step reads.
    pub sources: Vec<Steps>,
}

impl Oracle {
    pub fn new<'a>(runs: impl Iterator<Item = &'a Graph>) -> Self {
        let mut oracle = Self {
            memory: vec![Cells::default(); SHARED.len()],
            ..Self::default()
        };
        // For each byte: its last writer, and all that came before a write or any access.
        let mut history = HashMap::<(usize, u64), (Steps, Steps, Steps)>::new();
        for graph in runs {
            let (base, first) = (oracle.memory.len(), oracle.digests.len());
            oracle.bases.push(base);
            oracle
                .memory
                .resize(base + graph.resources.len(), Cells::default());
            let place =
                |id: ResourceId| id.index() + if id.index() < SHARED.len() { 0 } else { base };
            for (step, number) in graph.steps.iter().zip(first..) {
                oracle
                    .digests
                    .push(execute(step, number, &mut oracle.memory, place));
                let bytes = step.accesses.iter().flat_map(|access| {
                    access
                        .range
                        .clone()
                        .map(move |at| ((place(access.resource), at), access.mode))
                });
                let named = step
                    .after
                    .iter()
                    .map(|earlier| oracle.ancestors[first + earlier.index()]);
                let mut ancestors = named.fold(1 << number, |all, more| all | more);
                let mut sources = 0;
                for (byte, mode) in bytes.clone() {
                    let (writer, writes, all) = *history.entry(byte).or_default();
                    ancestors |= if mode.writes() { all } else { writes };
                    sources |= if mode.reads() { writer } else { 0 };
                }
                for (byte, mode) in bytes {
                    let (writer, writes, all) = history.entry(byte).or_default();
                    *all |= ancestors;
                    if mode.writes() {
                        (*writer, *writes) = (1 << number, ancestors);
                    }
                }
                oracle.ancestors.push(ancestors);
                oracle.sources.push(sources);
            }
        }
        oracle
    }
}
