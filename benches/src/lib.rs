//! Crosswire's benchmarks and their hand-written baselines.
//!
//! A benchmark is a module with a function that sets both sides up and hands them to
//! [`Bench::compare`], and a line in [`BENCHMARKS`].

pub mod baselines;
mod chains;
mod denoise;
mod draws;
mod embed;
mod frame;
mod handoff;
mod harness;
mod latency_any;
mod llm;
mod llm_model;
mod onnx_frame;
mod plan_growth;
pub mod programs;
pub mod raw;
mod replay;
mod results;
mod stream;
mod translation;
mod wgpu_frame;

pub use harness::{Bench, Benchmark, Reports, median_of, timed};
pub use results::{Bar, MISSED, Ratio, Results};

/// Every benchmark, in the order in which they run.
pub const BENCHMARKS: &[Benchmark] = &[
    // First, since it checks the peak memory of the whole process.
    Benchmark::new("plan_growth", Bar::AtMost(15.0), plan_growth::run).without_gpu(),
    Benchmark::new("handoff", Bar::AtMost(1.05), handoff::over_semaphores),
    Benchmark::new("handoff_inline", Bar::Faster(20.0), handoff::inlined),
    Benchmark::new("handoff_any", Bar::Faster(80.0), handoff::translated),
    Benchmark::new("wide_16", Bar::Faster(8.0), chains::wide::<1>),
    Benchmark::new("wide_16_batched", Bar::AtMost(1.1), chains::wide::<16>),
    Benchmark::new("flight_8", Bar::Faster(4.0), chains::flight::<1>),
    Benchmark::new("flight_8_batched", Bar::AtMost(1.1), chains::flight::<8>),
    Benchmark::new("flight_8_one_group", Bar::None, chains::flight::<16>),
    Benchmark::new("latency_1", Bar::AtMost(1.15), chains::latency),
    Benchmark::new("latency_any", Bar::Faster(8.0), latency_any::compare),
    Benchmark::new("replay_500", Bar::Faster(8.0), replay::compare::<false>),
    Benchmark::new(
        "replay_500_graph",
        Bar::AtMost(1.5),
        replay::compare::<true>,
    ),
    Benchmark::new("frame_1080p", Bar::Saves(250.0), frame::compare),
    Benchmark::new("frame_denoise", Bar::Faster(2.0), denoise::compare),
    Benchmark::new("draws_1000", Bar::AtMost(1.1), draws::compare),
    Benchmark::new("wgpu_frame", Bar::Faster(5.0), wgpu_frame::compare),
    Benchmark::new("stream_4m", Bar::AtMost(1.15), stream::small::<false>),
    Benchmark::new("stream_64m", Bar::AtMost(1.06), stream::large::<false>),
    Benchmark::new("stream_4m_cuda", Bar::AtMost(1.02), stream::small::<true>),
    Benchmark::new("stream_64m_cuda", Bar::AtMost(1.02), stream::large::<true>),
    Benchmark::new("shaders_in_cuda", Bar::AtMost(1.1), translation::mean),
    Benchmark::new(
        "shaders_in_cuda_worst",
        Bar::AtMost(1.5),
        translation::worst,
    ),
    Benchmark::new("onnx_frame", Bar::Faster(1.4), onnx_frame::compare),
    Benchmark::new("embed_1", Bar::Faster(3.0), embed::run::<1>),
    Benchmark::new("embed_64", Bar::Faster(0.9), embed::run::<64>),
    Benchmark::new("embed_1_compiled", Bar::Faster(1.4), embed::run::<1>),
    Benchmark::new("embed_64_compiled", Bar::Faster(1.7), embed::run::<64>),
    Benchmark::new("llm_resident", Bar::Faster(6.0), llm::resident),
    Benchmark::new("llm_prefill", Bar::Faster(1.0), llm::prefill),
    Benchmark::new("llm_resident_compiled", Bar::Faster(1.4), llm::resident),
    Benchmark::new("llm_prefill_compiled", Bar::Faster(1.05), llm::prefill),
    Benchmark::new("llm_logits", Bar::AtMost(1.0), llm::logits),
    Benchmark::new("llm_streamed", Bar::Faster(1.2), llm::streamed),
    Benchmark::new("llm_accelerate", Bar::Faster(12.0), llm::streamed),
    Benchmark::new("llm_half", Bar::Faster(10.0), llm::half),
    Benchmark::new("llm_int8", Bar::Faster(1.7), llm::int8),
];

/// The dot product, with which results are compared.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The bar of an entry in ratios.json: one of [`BENCHMARKS`], or one that only a script measures.
pub fn bar(name: &str) -> Bar {
    match name {
        "python_overhead" | "python_overhead_cross" | "python_overhead_torch" => Bar::AtMost(1.25),
        "torch_frames" => Bar::Faster(3.0),
        "torch_offload" => Bar::Faster(1.25),
        "torch_offload_accelerate" => Bar::Faster(10.0),
        "torch_op" => Bar::AtMost(1.1),
        "policy_32" => Bar::AtMost(1.2),
        "resnet_frame" => Bar::AtMost(1.15),
        // Its baseline is the memory that it may use.
        "large_model" => Bar::AtMost(1.0),
        _ => (BENCHMARKS.iter().find(|b| b.name == name)).map_or(Bar::None, |b| b.bar),
    }
}

#[test]
fn the_table_judges_the_scripts_entries_too() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let results = Results::in_folder(folder.path());
    for (name, ours, verdict) in [
        ("handoff", 104.0, "at most 1.05x: met"),
        ("python_overhead", 126.0, "at most 1.25x: MISSED"),
        ("torch_frames", 33.0, "3x faster: met"),
        ("large_model", 101.0, "at most 1x: MISSED"),
    ] {
        let (baseline, unit) = (100.0, "us");
        results.record(
            name,
            Ratio {
                ours,
                baseline,
                unit,
            },
        )?;
        let table = results.table(bar, |shown| shown == name)?;
        assert!(table.trim_end().ends_with(verdict), "{table}");
    }
    Ok(())
}
