//! `handoff` and `handoff_inline`: 200 rounds of a shader and a kernel, as the time of one round.

use std::time::Duration;

use anyhow::{Result, ensure};
use crosswire::{Gpu, Kernel, Options, Shader, Size};

use crate::baselines::Handoff;
use crate::programs::{BLOCK, STIR, TRIPLE, WORDS, check, stir, triple};
use crate::raw::Raw;
use crate::{Bench, Ratio, median_of, timed};

const ROUNDS: usize = 200;

/// With inlining off, so that both sides cross at every step.
pub fn over_semaphores(bench: &Bench) -> Result<Ratio> {
    compare(bench, false, 1)
}

/// With the default settings.
pub fn inlined(bench: &Bench) -> Result<Ratio> {
    compare(bench, true, 3)
}

fn compare(bench: &Bench, inline: bool, repeats: usize) -> Result<Ratio> {
    let (raw, gpu) = (Raw::open()?, Gpu::open()?);
    let mut by_hand = Handoff::new(&raw, ROUNDS)?;
    let (mut ours, mut baseline) = (checked(ours(&gpu, inline)?), checked(|| by_hand.run()));
    let ratio = bench.compare(
        || median_of(repeats, &mut ours),
        || median_of(repeats, &mut baseline),
    );
    Ok(ratio?.per(ROUNDS))
}

fn ours(gpu: &Gpu, inline: bool) -> Result<impl FnMut() -> Result<Vec<u32>>> {
    let shader = gpu.shader(Shader::wgsl(TRIPLE))?;
    let kernel = gpu.kernel(Kernel::cuda_c(STIR, "stir").twin(stir))?;
    let mut graph = gpu.graph();
    let words = graph.import(&gpu.persistent::<u32>("words", WORDS)?);
    for round in 0..ROUNDS as u32 {
        graph.dispatch(format!("triple {round}"), &shader, WORDS, words.update());
        let size = Size::from(WORDS).block([BLOCK, 1, 1]);
        // SAFETY: there is one thread for each word.
        unsafe {
            graph.launch(
                format!("stir {round}"),
                &kernel,
                size,
                (words.update(), round),
            )
        };
    }
    let result = graph.output(words);
    let options = Options::default();
    let pipeline = graph.compile_with(if inline {
        options
    } else {
        options.inline(false)
    })?;
    let crossings = pipeline.plan().crossings();
    ensure!(
        inline || crossings >= 2 * ROUNDS - 1,
        "the plan crosses only {crossings} times"
    );
    Ok(move || Ok(pipeline.submit(())?.read(result)?))
}

/// Times each `run`, and follows the words on the host.
fn checked(mut run: impl FnMut() -> Result<Vec<u32>>) -> impl FnMut() -> Result<Duration> {
    let mut expected = vec![0; WORDS];
    move || {
        let (time, words) = timed(&mut run)?;
        for round in 0..ROUNDS as u32 {
            triple(&mut expected);
            stir(&mut expected, round);
        }
        check(&words, &expected).map(|()| time)
    }
}

#[test]
fn the_graph_crosses_and_is_right_in_software() -> Result<()> {
    median_of(2, checked(ours(&Gpu::software()?, false)?)).map(drop)
}
