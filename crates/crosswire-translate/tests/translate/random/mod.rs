//! Seeded random programs, whose results WGSL defines to the bit, against Vulkan.
//!
//! Each has its own structs, buffers, variables and functions, and indexes them out of bounds.
//! Threads write only their own elements, and every float is a small whole number, so that neither
//! the order of threads nor that of roundings shows.

mod data;
mod expressions;
mod program;
mod statements;
mod types;

use std::ops::Range;

use rayon::prelude::*;

use crate::case::{Outcome, Runner, assert_none};
use crate::{graph, host};

/// How many programs go to one compiler call, or into one graph.
const BATCH: usize = 16;

/// Programs that NVIDIA's Vulkan driver 580 gets wrong or cannot compile, each with the [`digest`] of
/// what lavapipe gives. For these, the translation is held to that.
const DISPUTED: &[(u64, u64)] = &[
    (458, 0x364d9d1bc1edce01),
    (461, 0xc8920e45227584b1),
    (816, 0xbf820734cfc02ccb),
    (1308, 0x17613ab413db1cd8),
    (1487, 0x0363749011f5bed4),
    (2433, 0x6cbd1d3809937336),
    (3154, 0xaeb4371c0bc14f1e),
    (3597, 0x2dbdaf4c511bb5ad),
    (4446, 0xeb39cd295eeb61cf),
    (4990, 0xc9fad8299b666abd),
    (5017, 0x4e87784ddf93a37c),
];

pub fn agree(seeds: Range<u64>, translated: Runner, vulkan: Runner) {
    let seeds: Vec<_> = seeds.collect();
    let differing = |seeds: &[u64]| -> Vec<String> {
        let cases: Vec<_> = seeds.iter().map(|&seed| program::case(seed)).collect();
        let outcomes = translated(&cases).into_iter().zip(vulkan(&cases));
        let differences = outcomes.zip(seeds).filter_map(|((ours, theirs), seed)| {
            let (what, digest) = (difference(&ours, &theirs)?, digest(&ours));
            let is_settled = DISPUTED.contains(&(*seed, digest));
            (!is_settled).then(|| format!("({seed}, {digest:#018x}): {what}"))
        });
        // A long run that is stopped has then still named its seeds.
        differences.inspect(|line| eprintln!("{line}")).collect()
    };
    let differences: Vec<_> = seeds.par_chunks(BATCH).flat_map(differing).collect();
    assert_none(differences);
}

/// FNV-1a of every byte that was written.
fn digest(outcome: &Outcome) -> u64 {
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    outcome.0.iter().flatten().fold(0xcbf2_9ce4_8422_2325, mix)
}

/// The first word that differs.
fn difference(ours: &Outcome, theirs: &Outcome) -> Option<String> {
    if theirs.0.is_empty() {
        return Some("Vulkan could not run it".into());
    }
    let written = (0..ours.0.len()).find(|&at| ours.0[at] != theirs.0[at])?;
    let (ours, theirs) = (ours.get::<u32>(written), theirs.get::<u32>(written));
    let word = (0..ours.len()).find(|&at| ours[at] != theirs[at]).unwrap();
    let (ours, theirs) = (ours[word], theirs[word]);
    Some(format!(
        "word {word} of written buffer {written} is {ours:#x}, not {theirs:#x}"
    ))
}

/// `CROSSWIRE_CASES` sets how many programs run, and `CROSSWIRE_SEED` the first one's seed.
pub fn seeds(usual_count: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse().unwrap());
    let first = number("CROSSWIRE_SEED").unwrap_or(0);
    let seeds = first..first + number("CROSSWIRE_CASES").unwrap_or(usual_count);
    if seeds.end == first + 1 {
        println!("{}", program::case(first).wgsl);
    }
    seeds
}

#[test]
fn programs_agree_with_vulkan() {
    agree(seeds(96), &host::run, &graph::software);
}

#[test]
fn the_disputed_programs_have_lavapipes_digests() {
    let cases = Vec::from_iter(DISPUTED.iter().map(|&(seed, _)| program::case(seed)));
    let outcomes = DISPUTED.iter().zip(graph::software(&cases));
    let found = Vec::from_iter(outcomes.map(|(&(seed, _), outcome)| (seed, digest(&outcome))));
    assert_eq!(found, DISPUTED);
}
