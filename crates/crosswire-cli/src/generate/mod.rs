//! `crosswire generate`: continues prompts with a language model.

mod chat;
mod jinja;
mod printer;
mod prompts;
mod report;
mod suggestions;
mod text;
mod text_file;
mod tokenizer;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use crosswire::Gpu;
use crosswire_layers::{Architecture, DType, Decoder, DecoderOptions, Packing, Sampling, Stop};

use crate::console::note;
use crate::progress::Progress;
use crate::{model, outputs, session};
use printer::{Printer, Style};
use prompts::Prompt;
use report::Tally;
use text::Text;

const DEFAULT_MAX_TOKENS: usize = 128;
const FILES: [&str; 6] = [
    suggestions::FILE,
    tokenizer::FILE,
    tokenizer::CONFIG,
    tokenizer::SPECIAL_TOKENS,
    tokenizer::ADDED_TOKENS,
    chat::TEMPLATE,
];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true))]
pub struct Arguments {
    /// A folder or a Hugging Face name: a Llama, Mistral, Qwen2 or Qwen3 model
    model: PathBuf,
    /// The text to continue
    #[arg(long, group = "input", value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Token ids to continue, which need no tokenizer
    #[arg(long, group = "input", value_name = "1,2,3", conflicts_with = "chat")]
    ids: Option<String>,
    /// A file with one prompt a line, run in batches. In a .jsonl file, a line is a string or a list of ids
    #[arg(long, group = "input", value_name = "FILE")]
    prompts: Option<PathBuf>,
    /// Send each prompt as a user's message, through the model's chat template
    #[arg(long)]
    chat: bool,
    /// A system message for --chat
    #[arg(
        long,
        requires = "chat",
        value_name = "TEXT",
        allow_hyphen_values = true
    )]
    system: Option<String>,
    /// The most new tokens for each prompt
    #[arg(long, default_value_t = DEFAULT_MAX_TOKENS, value_name = "N")]
    max_tokens: usize,
    /// Sample at this temperature [default: 0, the likeliest token; 1 with --top-p]
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Sample only among the likeliest tokens that together reach this probability
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// Make the tokens that are already in the text less likely, by a factor such as 1.1 [default: 1, none]
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    repetition_penalty: Option<f32>,
    /// Seed the sampling [default: a new seed, which is printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The most GPU memory for weights, such as 4GiB [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = crosswire_layers::parse_size)]
    vram: Option<u64>,
    /// The most host memory to pin; the rest is read from disk [default: 3/4 of what is available]
    #[arg(long, value_name = "SIZE", value_parser = crosswire_layers::parse_size)]
    ram: Option<u64>,
    /// How to pack weights when the model does not fit as it is
    #[arg(long, value_enum, default_value_t = Pack::Lossless)]
    packing: Pack,
    /// The type of the weights and the cache [default: bf16 for a bf16 checkpoint, or else f16]
    #[arg(long, value_enum)]
    dtype: Option<Number>,
    /// How many of --prompts run together
    #[arg(long, default_value_t = 64, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=Decoder::MAX_BATCH as i64))]
    batch: u16,
    /// Print {"ids": [...], "text": ...} for each prompt: the new tokens, with the end token's id
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    session: session::Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Pack {
    /// Leave weights as they are
    None,
    /// About 11.3 bits a bf16 weight, with identical results
    Lossless,
    /// 8.25 bits a weight, rounded
    Int8,
}

#[derive(Clone, Copy, ValueEnum)]
enum Number {
    F16,
    Bf16,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // Whatever can be refused is refused before the weights load.
    let sampling = arguments.sampling()?;
    let prompts = arguments.prompts()?;
    let written = [("--trace", arguments.session.trace.as_deref())];
    // Before a download, and again once the model's files are known.
    outputs::check(&written, arguments.prompts.as_slice())?;
    let folder = model::decoder_folder(&arguments.model, &FILES)?;
    outputs::check(&written, &model::files(&folder, &FILES))?;
    let architecture = Architecture::open(&folder)?;
    let text = Text::open(
        &folder,
        prompts
            .iter()
            .any(|(_, prompt)| matches!(prompt, Prompt::Text(_))),
        arguments.chat,
    )?;
    let mut template = arguments
        .chat
        .then(|| chat::Template::open(&folder, &text.special_tokens, arguments.system.as_deref()))
        .transpose()?;
    let context = architecture.context();
    let mut encode = |prompt: &Prompt| {
        let ids = match (prompt, &mut template) {
            (Prompt::Ids(ids), template) => {
                ensure!(template.is_none(), "--chat takes text, not ids");
                ids.clone()
            }
            (Prompt::Text(message), Some(template)) => {
                text.encode(&template.apply(message)?, false, context)?
            }
            (Prompt::Text(prompt), None) => text.encode(prompt, true, context)?,
        };
        architecture.check(&ids)?;
        Ok(ids)
    };
    let ids = prompts
        .iter()
        .map(|(place, prompt)| encode(prompt).with_context(|| place.clone()));
    let ids = ids.collect::<Result<Vec<_>>>()?;
    suggestions::print(&folder, &arguments.chosen())?;

    let gpu = arguments.session.open(false)?;
    let mut decoder = arguments.load(&gpu, &folder, &ids)?;
    let style = Style {
        json: arguments.json,
        headings: arguments.prompts.is_some(),
        replies: arguments.chat,
    };
    let mut tally = Tally::default();
    arguments.session.traced(&gpu, || {
        let batch = usize::from(arguments.batch);
        for (index, (prompts, ids)) in prompts.chunks(batch).zip(ids.chunks(batch)).enumerate() {
            let sampling = sampling.clone().first_prompt(index * batch);
            let mut printer = Printer::new(style, &text, prompts, ids);
            let start = Instant::now();
            let generation = decoder.generate(ids, &sampling)?;
            let mut clock = tally.prompts_read(ids, start);
            for token in generation {
                let token = token?;
                clock.count(token.prompt);
                printer.push(token)?;
                if token.stop == Some(Stop::Context) {
                    clock.context_filled();
                }
            }
            printer.finish()?;
        }
        Ok(())
    })?;
    if let Some(plan) = decoder.plan() {
        arguments.session.explain(plan);
    }
    tally.print(&gpu, &decoder);
    Ok(())
}

impl Arguments {
    fn temperature(&self) -> f32 {
        self.temperature
            .unwrap_or(if self.top_p.is_some() { 1.0 } else { 0.0 })
    }

    fn chosen(&self) -> suggestions::Chosen {
        suggestions::Chosen {
            temperature_or_top_p: self.temperature.or(self.top_p).is_some(),
            repetition_penalty: self.repetition_penalty.is_some(),
            max_tokens: self.max_tokens != DEFAULT_MAX_TOKENS,
            sampling: self.temperature() > 0.0,
        }
    }

    fn sampling(&self) -> Result<Sampling> {
        let temperature = self.temperature();
        let seed = self
            .seed
            .unwrap_or_else(|| RandomState::new().hash_one(()) >> 32);
        let sampling = Sampling::new(self.max_tokens)
            .temperature(temperature)
            .top_p(self.top_p.unwrap_or(1.0))
            .repetition_penalty(self.repetition_penalty.unwrap_or(1.0))
            .seed(seed);
        sampling.check()?;
        if temperature > 0.0 && self.seed.is_none() {
            note!("sampling with --seed {seed}");
        }
        Ok(sampling)
    }

    /// The prompts, each with words that say where it came from.
    fn prompts(&self) -> Result<Vec<(String, Prompt)>> {
        Ok(match (&self.prompts, &self.ids) {
            (Some(path), _) => prompts::read(path)?,
            (_, Some(ids)) => vec![("--ids".into(), prompts::ids(ids).context("--ids")?)],
            _ => vec![(
                "--prompt".into(),
                Prompt::Text(self.prompt.clone().unwrap_or_default()),
            )],
        })
    }

    fn load(&self, gpu: &Gpu, folder: &Path, prompts: &[Vec<u32>]) -> Result<Decoder> {
        let sequences = prompts.len().min(self.batch.into());
        let batches = prompts
            .chunks(sequences)
            .map(|batch| batch.iter().map(Vec::len).sum::<usize>());
        let tokens = batches
            .fold(0, usize::max)
            .div_ceil(sequences)
            .saturating_add(self.max_tokens);
        let mut options = DecoderOptions::default()
            .vram(self.vram)
            .ram(self.ram)
            .workload(sequences, tokens)
            .packing(match self.packing {
                Pack::None => Packing::None,
                Pack::Lossless => Packing::Lossless,
                Pack::Int8 => Packing::Int8,
            });
        options = match self.dtype {
            Some(Number::F16) => options.dtype(DType::F16),
            Some(Number::Bf16) => options.dtype(DType::BF16),
            None => options,
        };
        let bar = Mutex::new(None);
        let show = move |done, total| {
            if let Ok(mut bar) = bar.lock() {
                bar.get_or_insert_with(|| Progress::items("loading MiB", total >> 20))
                    .set(done >> 20);
            }
        };
        let start = Instant::now();
        let decoder = Decoder::load(gpu, folder, &options.progress(show))?;
        report::loaded(&decoder, start.elapsed());
        Ok(decoder)
    }
}
