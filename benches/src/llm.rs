//! The `llm_*` benchmarks: a 1.1B Llama, resident and streamed. peers_llm.py adds the baselines.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use crosswire::{Gpu, bytemuck};
use crosswire_layers::{Decoder, DecoderOptions, Packing, Sampling};

use crate::llm_model::{VOCABULARY, folder, prompt};
use crate::{Bench, Ratio, dot, median_of, timed};

/// The prompt before a streamed token, as in peers_llm.py.
const SHORT: usize = 8;
/// Tokens that pay for compiling, recording and filling the slots, and are not timed.
const WARM_UP: usize = 6;

/// A token, with every layer streamed losslessly.
pub fn streamed(_: &Bench) -> Result<Ratio> {
    streaming(|_| DecoderOptions::default().stream_layers(), 0.0)
}

/// A token, with every layer streamed as int8.
pub fn int8(_: &Bench) -> Result<Ratio> {
    streaming(
        |_| {
            DecoderOptions::default()
                .stream_layers()
                .packing(Packing::Int8)
        },
        0.1,
    )
}

/// A token, with a budget of half the weights.
pub fn half(_: &Bench) -> Result<Ratio> {
    streaming(|bytes| DecoderOptions::default().vram(bytes / 2), 0.0)
}

/// A token after 512 of context, with everything resident.
pub fn resident(_: &Bench) -> Result<Ratio> {
    let (mut model, prompt) = (
        load(&Gpu::open()?, &DecoderOptions::default())?,
        prompt(512),
    );
    let mut ids = Vec::new();
    let time = median_of(5, || {
        let (time, new) = tokens(&mut model, &prompt, 64)?;
        ensure!(
            ids.is_empty() || new == ids,
            "the tokens changed from one generation to the next"
        );
        ids = new;
        Ok(time)
    })?;
    check_greedy(&mut model, &prompt, &ids)?;
    Ok(ours(time))
}

/// From 2,048 ids on the host to the next token there, with everything resident.
pub fn prefill(_: &Bench) -> Result<Ratio> {
    let (mut model, prompt) = (
        load(&Gpu::open()?, &DecoderOptions::default())?,
        prompt(2048),
    );
    let mut ids = Vec::new();
    let time = median_of(21, || {
        let (time, token) = timed(|| {
            Ok(model
                .generate(&[&prompt], &Sampling::new(1))?
                .next()
                .context("no token")??)
        })?;
        ids.push(token.id);
        Ok(time)
    })?;
    ids.dedup();
    ensure!(
        ids.len() == 1,
        "the token changed from one pass to the next"
    );
    check_greedy(&mut model, &prompt, &ids)?;
    Ok(ours(time))
}

/// Saves logits, whose distance from transformers' f32 peers_llm.py sets against that of its bf16.
pub fn logits(_: &Bench) -> Result<Ratio> {
    // The last eight rows take the kernels that decode, and the others those that read prompts.
    let logits = load(&Gpu::open()?, &DecoderOptions::default())?.logits(&prompt(264))?;
    std::fs::write(folder()?.join("logits.f32"), bytemuck::cast_slice(&logits))?;
    Ok(Ratio {
        ours: f64::NAN,
        baseline: f64::NAN,
        unit: "%",
    })
}

fn load(gpu: &Gpu, options: &DecoderOptions) -> Result<Decoder> {
    let folder = folder()?;
    let (time, model) = timed(|| Ok(Decoder::load(gpu, folder, options)?))?;
    println!("loaded in {time:.1?}: {:?}", model.residency());
    Ok(model)
}

fn ours(time: Duration) -> Ratio {
    Ratio {
        ours: time.as_secs_f64() * 1e6,
        baseline: f64::NAN,
        unit: "us",
    }
}

/// The mean time from one token's arrival to the next's, and all the tokens.
fn tokens(model: &mut Decoder, prompt: &[u32], count: usize) -> Result<(Duration, Vec<u32>)> {
    // The last tokens are not timed either: no later one's uploads delay them.
    let generation = model.generate(
        &[prompt],
        &Sampling::new(WARM_UP + count + 3).past_the_end(),
    )?;
    let arrivals = generation.map(|token| Ok((Instant::now(), token?.id)));
    let (times, ids): (Vec<_>, Vec<_>) = arrivals.collect::<Result<_>>()?;
    Ok((
        (times[WARM_UP + count] - times[WARM_UP]) / count as u32,
        ids,
    ))
}

/// Times a model whose `options` may depend on its size, and checks it against the resident one.
fn streaming(options: fn(u64) -> DecoderOptions, tolerance: f32) -> Result<Ratio> {
    let (gpu, prompt) = (Gpu::open()?, prompt(SHORT));
    let mut resident = load(&gpu, &DecoderOptions::default())?;
    let mut model = load(&gpu, &options(resident.residency().vram))?;
    let (time, ids) = tokens(&mut model, &prompt, 32)?;
    println!(
        "{:.1} GB/s on the link",
        model.residency().streamed() as f64 / time.as_secs_f64() / 1e9
    );

    let (found, expected) = (model.logits(&prompt)?, resident.logits(&prompt)?);
    let errors: Vec<_> = found.iter().zip(&expected).map(|(a, b)| a - b).collect();
    let error = (dot(&errors, &errors) / dot(&expected, &expected)).sqrt();
    ensure!(
        error <= tolerance,
        "the logits are off by {error} from the resident model's"
    );
    if tolerance == 0.0 {
        ensure!(
            ids == tokens(&mut resident, &prompt, 32)?.1,
            "the tokens differ from the resident model's"
        );
    } else {
        check_greedy(&mut model, &prompt, &ids)?;
    }
    Ok(ours(time))
}

/// Checks that passes over the whole text find each new token the likeliest, give or take rounding.
fn check_greedy(model: &mut Decoder, prompt: &[u32], new: &[u32]) -> Result<()> {
    let logits = model.logits(&[prompt, new].concat())?;
    for (&id, row) in new
        .iter()
        .zip(logits.chunks(VOCABULARY).skip(prompt.len() - 1))
    {
        let shortfall = row.iter().copied().fold(f32::MIN, f32::max) - row[id as usize];
        ensure!(
            shortfall < 0.15,
            "token {id} is {shortfall} below the likeliest"
        );
    }
    Ok(())
}
