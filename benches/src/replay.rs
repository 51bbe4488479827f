//! `replay_500*`: the host's time to issue 500 small kernels between two CUDA closures.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use crosswire::{Gpu, Kernel, Size};

use crate::baselines::Launches;
use crate::programs::{BLOCK, STIR, WORDS, check, stir};
use crate::raw::Cuda;
use crate::{Bench, Ratio};

const KERNELS: u32 = 500;

/// From the end of the first closure to the start of the second. The baseline may be a CUDA `GRAPH`.
pub fn compare<const GRAPH: bool>(bench: &Bench) -> Result<Ratio> {
    let (cuda, gpu) = (Cuda::open()?, Gpu::open()?);
    let mut by_hand = Launches::new(&cuda, KERNELS, GRAPH)?;
    bench.compare(checked(ours(&gpu)?), checked(|| by_hand.run()))
}

fn ours(gpu: &Gpu) -> Result<impl FnMut() -> Result<(Duration, Vec<u32>)>> {
    let kernel = gpu.kernel(Kernel::cuda_c(STIR, "stir").twin(stir))?;
    let size = || Size::from(WORDS).block([BLOCK, 1, 1]);
    let mut graph = gpu.graph();
    let words = graph.import(&gpu.persistent::<u32>("words", WORDS)?);
    let (sender, spans) = mpsc::channel();
    for salt in 0..=KERNELS + 1 {
        let name = format!("stir {salt}");
        if (1..=KERNELS).contains(&salt) {
            // SAFETY: there is one thread for each word.
            unsafe { graph.launch(name, &kernel, size(), (words.update(), salt)) };
            continue;
        }
        let (kernel, sender, twin_sender) = (kernel.clone(), sender.clone(), sender.clone());
        graph
            .cuda(name, words.update(), move |cuda, words| {
                let start = Instant::now();
                // SAFETY: there is one thread for each word.
                unsafe { cuda.launch(&kernel, size(), (words, salt)) }?;
                Ok(sender.send(start..Instant::now())?)
            })
            .twin(move |_, words| {
                let start = Instant::now();
                stir(words, salt);
                Ok(twin_sender.send(start..Instant::now())?)
            });
    }
    let result = graph.output(words);
    let pipeline = graph.compile()?;
    Ok(move || {
        let words = pipeline.submit(())?.read(result)?;
        let (first, second) = (spans.try_recv()?, spans.try_recv()?);
        Ok((second.start - first.end, words))
    })
}

/// Follows the words of each `run` on the host.
fn checked(
    mut run: impl FnMut() -> Result<(Duration, Vec<u32>)>,
) -> impl FnMut() -> Result<Duration> {
    let mut expected = vec![0; WORDS];
    move || {
        let (time, words) = run()?;
        (0..=KERNELS + 1).for_each(|salt| stir(&mut expected, salt));
        check(&words, &expected).map(|()| time)
    }
}

#[test]
fn the_graph_is_right_in_software() -> Result<()> {
    crate::median_of(3, checked(ours(&Gpu::software()?)?)).map(drop)
}
