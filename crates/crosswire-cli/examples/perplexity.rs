//! What int8 costs a model: `perplexity MODEL_FOLDER TEXT_FILE`, over the text's first 2,048 tokens.

use anyhow::{Error, Result, bail, ensure};
use crosswire::Gpu;
use crosswire_layers::{Decoder, DecoderOptions, Packing};
use tokenizers::Tokenizer;

fn main() -> Result<()> {
    let [_, folder, text] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: perplexity MODEL_FOLDER TEXT_FILE");
    };
    let tokenizer = Tokenizer::from_file(format!("{folder}/tokenizer.json"));
    let text = std::fs::read_to_string(text)?;
    let encoding = tokenizer.and_then(|tokenizer| tokenizer.encode(text, true));
    let mut ids = encoding.map_err(Error::from_boxed)?.get_ids().to_vec();
    ids.truncate(2048);
    ensure!(ids.len() > 1, "the text needs at least two tokens");

    let gpu = Gpu::open().or_else(|_| {
        eprintln!("no usable NVIDIA GPU: running on the CPU");
        Gpu::builder()
            .software()
            .timeout(std::time::Duration::from_secs(3600))
            .open()
    })?;
    for packing in [Packing::Lossless, Packing::Int8] {
        let options = DecoderOptions::default().stream_layers().packing(packing);
        let mut model = Decoder::load(&gpu, folder, &options)?;
        let logits = model.logits(&ids)?;
        let rows = logits.chunks(model.architecture().vocabulary());
        let surprise: f64 = rows
            .zip(&ids[1..])
            .map(|(row, &next)| {
                let weights = row
                    .iter()
                    .map(|logit| f64::from(logit - row[next as usize]).exp());
                weights.sum::<f64>().ln()
            })
            .sum();
        let perplexity = (surprise / (ids.len() - 1) as f64).exp();
        let bytes = model.residency().streamed();
        println!(
            "{packing:?}: perplexity {perplexity:.3} over {} tokens, {bytes} bytes a pass",
            ids.len()
        );
    }
    Ok(())
}
