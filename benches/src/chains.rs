//! `wide_16*`, `flight_8*` and `latency_1`: chains of a shader, a CUDA closure and a shader.

use std::time::Duration;

use anyhow::{Result, ensure};
use crosswire::{Gpu, Kernel, Shader, Size};

use crate::baselines::Chains;
use crate::programs::{BLOCK, RAMP, STIR, TRIPLE, WORDS, check, ramp, stir, triple};
use crate::raw::Raw;
use crate::{Bench, Ratio, median_of, timed};

#[derive(Clone, Copy)]
struct Shape {
    /// Chains in the graph.
    width: usize,
    /// Runs that are timed together.
    runs: usize,
    /// How many of those are in flight at once.
    depth: usize,
    /// Timings in a turn.
    repeats: usize,
}

const WIDE: Shape = Shape {
    width: 16,
    runs: 1,
    depth: 1,
    repeats: 5,
};
const FLIGHT: Shape = Shape {
    width: 1,
    runs: 256,
    depth: 16,
    repeats: 1,
};
const ALONE: Shape = Shape {
    width: 1,
    runs: 1,
    depth: 1,
    repeats: 25,
};

/// Sixteen chains in one graph, declared chain by chain. The baseline issues `GROUP` together.
pub fn wide<const GROUP: usize>(bench: &Bench) -> Result<Ratio> {
    compare(bench, WIDE, GROUP)
}

/// One chain with sixteen runs in flight, as the time of one run. The baseline issues `GROUP` together.
pub fn flight<const GROUP: usize>(bench: &Bench) -> Result<Ratio> {
    compare(bench, FLIGHT, GROUP)
}

/// One chain, from its submission to its result.
pub fn latency(bench: &Bench) -> Result<Ratio> {
    compare(bench, ALONE, 1)
}

fn compare(bench: &Bench, shape: Shape, group: usize) -> Result<Ratio> {
    let (raw, gpu) = (Raw::open()?, Gpu::open()?);
    let mut by_hand = Chains::new(&raw, group, shape.width * shape.depth)?;
    let mut ours = ours(&gpu, shape)?;
    let count = shape.width * shape.runs;
    let mut baseline = checked(count, expected, || by_hand.run(count));
    let ratio = bench.compare(
        || median_of(shape.repeats, &mut ours),
        || median_of(shape.repeats, &mut baseline),
    );
    Ok(ratio?.per(shape.runs))
}

fn ours(gpu: &Gpu, shape: Shape) -> Result<impl FnMut() -> Result<Duration>> {
    let first = gpu.shader(Shader::wgsl(RAMP))?;
    let last = gpu.shader(Shader::wgsl(TRIPLE))?;
    let kernel = gpu.kernel(Kernel::cuda_c(STIR, "stir").twin(stir))?;
    let mut graph = gpu.graph();
    let mut outputs = Vec::new();
    for chain in 0..shape.width {
        let words = graph.buffer::<u32>(format!("words {chain}"), WORDS);
        // No two chains ever give the same words, so a stale result shows.
        let salt = move |run: u64| (run as usize * shape.width + chain) as u32;
        let kernel = kernel.clone();
        graph.dispatch(format!("ramp {chain}"), &first, WORDS, words.write());
        graph
            .cuda(
                format!("stir {chain}"),
                words.update(),
                move |cuda, words| {
                    let size = Size::from(WORDS).block([BLOCK, 1, 1]);
                    // SAFETY: there is one thread for each word.
                    Ok(unsafe { cuda.launch(&kernel, size, (words, salt(cuda.run()))) }?)
                },
            )
            .twin(move |context, words| {
                stir(words, salt(context.run()));
                Ok(())
            });
        graph.dispatch(format!("triple {chain}"), &last, WORDS, words.update());
        outputs.push(graph.output(words));
    }
    let pipeline = graph.compile()?;
    let crossings = pipeline.plan().crossings();
    ensure!(
        crossings == 2,
        "the plan crosses {crossings} times, not twice"
    );
    Ok(checked(shape.width * shape.runs, expected, move || {
        let mut chains = Vec::new();
        for run in pipeline
            .stream((0..shape.runs).map(drop))
            .depth(shape.depth)
        {
            let run = run?;
            for &output in &outputs {
                chains.push(run.read(output)?);
            }
        }
        Ok(chains)
    }))
}

fn expected(salt: u32) -> Vec<u32> {
    let mut words = ramp();
    stir(&mut words, salt);
    triple(&mut words);
    words
}

/// Times each `run` of `count` chains, and checks each chain against what its number should give.
pub fn checked(
    count: usize,
    expected: impl Fn(u32) -> Vec<u32>,
    mut run: impl FnMut() -> Result<Vec<Vec<u32>>>,
) -> impl FnMut() -> Result<Duration> {
    let mut salts = 0..;
    move || {
        let (time, chains) = timed(&mut run)?;
        ensure!(chains.len() == count, "only {} chains ran", chains.len());
        for (words, salt) in chains.iter().zip(&mut salts) {
            check(words, &expected(salt))?;
        }
        Ok(time)
    }
}

#[test]
fn the_graphs_cross_twice_and_are_right_in_software() -> Result<()> {
    let gpu = Gpu::software()?;
    for shape in [WIDE, Shape { runs: 40, ..FLIGHT }, ALONE] {
        median_of(2, ours(&gpu, shape)?)?;
    }
    Ok(())
}
