//! Crosswire's benchmarks and their hand-written baselines.
//!
//! A benchmark is a module with a function that sets both sides up and hands them to
//! [`Bench::compare`], and a line in [`BENCHMARKS`].

pub mod baselines;
mod embed;
mod harness;
mod plan_growth;
pub mod programs;
pub mod raw;
mod results;

pub use harness::{Bench, Benchmark, Ratio, median_of, timed};
pub use results::{Bar, Results};

/// Every benchmark, in the order in which they run.
pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark::new("plan_growth", Bar::AtMost(15.0), plan_growth::run),
    Benchmark::new("embed_1", Bar::Faster(3.0), embed::run::<1>),
    Benchmark::new("embed_64", Bar::Faster(0.9), embed::run::<64>),
];
