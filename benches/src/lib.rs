//! Crosswire's benchmarks and their hand-written baselines.
//!
//! A benchmark is a module with a function that sets both sides up and hands them to
//! [`Bench::compare`], and a line in [`BENCHMARKS`].

pub mod baselines;
mod chains;
mod embed;
mod frame;
mod handoff;
mod harness;
mod llm;
mod llm_model;
mod plan_growth;
pub mod programs;
pub mod raw;
mod replay;
mod results;
mod stream;

pub use harness::{Bench, Benchmark, Ratio, median_of, timed};
pub use results::{Bar, Results};

/// Every benchmark, in the order in which they run.
pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark::new("handoff", Bar::AtMost(1.05), handoff::over_semaphores),
    Benchmark::new("handoff_inline", Bar::Faster(20.0), handoff::inlined),
    Benchmark::new("wide_16", Bar::Faster(8.0), chains::wide),
    Benchmark::new("flight_8", Bar::Faster(4.0), chains::flight),
    Benchmark::new("latency_1", Bar::AtMost(1.15), chains::latency),
    Benchmark::new("replay_500", Bar::Faster(8.0), replay::compare),
    Benchmark::new("frame_1080p", Bar::Saves(250.0), frame::compare),
    Benchmark::new("stream_4m", Bar::AtMost(1.15), stream::small),
    Benchmark::new("stream_64m", Bar::AtMost(1.06), stream::large),
    Benchmark::new("plan_growth", Bar::AtMost(15.0), plan_growth::run),
    Benchmark::new("embed_1", Bar::Faster(3.0), embed::run::<1>),
    Benchmark::new("embed_64", Bar::Faster(0.9), embed::run::<64>),
    Benchmark::new("llm_resident", Bar::Faster(6.0), llm::resident),
    Benchmark::new("llm_prefill", Bar::Faster(1.0), llm::prefill),
    Benchmark::new("llm_logits", Bar::AtMost(1.0), llm::logits),
    Benchmark::new("llm_streamed", Bar::Faster(1.2), llm::streamed),
    Benchmark::new("llm_accelerate", Bar::Faster(12.0), llm::streamed),
    Benchmark::new("llm_half", Bar::Faster(10.0), llm::half),
    Benchmark::new("llm_int8", Bar::Faster(1.7), llm::int8),
];
