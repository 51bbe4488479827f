//! A language model's shape, read from its config with the defaults that transformers has.

use std::path::Path;

use serde::Deserialize;

use super::rope;
use crate::attention::{HEAD_SIZES, VECTOR};
use crate::layers::MAX_WIDTH;
use crate::{Config, Error, Result};

/// Positions stay exact in `f32` up to here.
const MAX_CONTEXT: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
}

/// What a model's `config.json` and `generation_config.json` say. Reading it touches no weights.
#[derive(Clone, Debug)]
pub struct Architecture {
    pub(super) vocabulary: usize,
    pub(super) width: usize,
    pub(super) mlp_width: usize,
    pub(super) heads: usize,
    pub(super) key_heads: usize,
    pub(super) head_size: usize,
    /// Each layer's sliding window.
    pub(super) windows: Vec<Option<usize>>,
    pub(super) epsilon: f32,
    pub(super) frequencies: Vec<f32>,
    pub(super) tied: bool,
    pub(super) qkv_bias: bool,
    pub(super) attention_out_bias: bool,
    pub(super) mlp_bias: bool,
    pub(super) head_norms: bool,
    context: usize,
    end_tokens: Vec<u32>,
}

impl Architecture {
    /// Reads the config of a Llama, Mistral, Qwen2 or Qwen3 model in a Hugging Face folder.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let config = &Config::open(folder.as_ref().join("config.json"))?;
        let family = match config.require::<String>("model_type")?.as_str() {
            "llama" => Family::Llama,
            "mistral" => Family::Mistral,
            "qwen2" => Family::Qwen2,
            "qwen3" => Family::Qwen3,
            _ => return Err(config.unsupported("model_type", "llama, mistral, qwen2, qwen3")),
        };
        refuse_unsupported(config)?;
        let (vocabulary, mlp_width, positions) = match family {
            Family::Llama => (32_000, 11_008, 2048),
            Family::Mistral => (32_000, 14_336, 131_072),
            Family::Qwen2 | Family::Qwen3 => (151_936, 22_016, 32_768),
        };
        let vectors = |key, default, max| match config.count(key, default, max)? {
            count if count.is_multiple_of(VECTOR) => Ok(count),
            _ => Err(config.unsupported(key, "multiples of 8")),
        };
        let width = vectors("hidden_size", 4096, MAX_WIDTH)?;
        let (heads, key_heads, head_size) = heads(config, family, width)?;
        let positions = config.count("max_position_embeddings", positions, MAX_CONTEXT)?;
        let (frequencies, context) = rope::read(config, head_size, positions)?;
        let attention_bias = matches!(family, Family::Llama | Family::Qwen3)
            && config.get_or("attention_bias", false)?;
        Ok(Self {
            vocabulary: config.count("vocab_size", vocabulary, 1 << 20)?,
            width,
            mlp_width: vectors("intermediate_size", mlp_width, 1 << 17)?,
            heads,
            key_heads,
            head_size,
            windows: windows(config, family)?,
            epsilon: config.positive("rms_norm_eps", 1e-6)? as f32,
            frequencies,
            tied: config.get_or("tie_word_embeddings", false)?,
            qkv_bias: attention_bias || family == Family::Qwen2,
            attention_out_bias: attention_bias,
            mlp_bias: family == Family::Llama && config.get_or("mlp_bias", false)?,
            head_norms: family == Family::Qwen3,
            context: context.min(MAX_CONTEXT),
            end_tokens: end_tokens(folder.as_ref(), config, family)?,
        })
    }

    /// How many token ids there are.
    pub fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    /// The most tokens that the model reads in one sequence.
    pub fn context(&self) -> usize {
        self.context
    }

    /// The tokens that end a sequence.
    pub fn end_tokens(&self) -> &[u32] {
        &self.end_tokens
    }

    /// Fails if a prompt is empty, is longer than the context, or has an id outside the vocabulary.
    pub fn check(&self, prompt: &[u32]) -> Result<()> {
        let problem = if prompt.is_empty() {
            "the prompt has no tokens".into()
        } else if prompt.len() > self.context {
            format!(
                "the prompt has {} tokens, but the model's context holds {}",
                prompt.len(),
                self.context
            )
        } else if let Some(id) = prompt.iter().find(|&&id| id as usize >= self.vocabulary) {
            format!(
                "token {id} is outside the model's vocabulary, whose last id is {}",
                self.vocabulary - 1
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }

    pub(super) fn query_width(&self) -> usize {
        self.heads * self.head_size
    }

    pub(super) fn key_width(&self) -> usize {
        self.key_heads * self.head_size
    }
}

/// Whether transformers would use its default, which for some keys differs from what `null` means.
fn absent(config: &Config, key: &str) -> bool {
    config.keys().all(|present| present != key)
}

fn refuse_unsupported(config: &Config) -> Result<()> {
    if !["silu", "swish"].contains(&config.get_or("hidden_act", String::from("silu"))?.as_str()) {
        return Err(config.unsupported("hidden_act", "silu"));
    }
    for (key, supported) in [("rope_interleaved", false), ("is_causal", true)] {
        if config.get_or(key, supported)? != supported {
            return Err(config.unsupported(key, supported));
        }
    }
    for key in [
        "quantization_config",
        "dual_chunk_attention_config",
        "attention_chunk_size",
    ] {
        if config.get::<serde_json::Value>(key)?.is_some() {
            return Err(config.unsupported(key, "null"));
        }
    }
    Ok(())
}

/// Query heads, key heads and their size.
fn heads(config: &Config, family: Family, width: usize) -> Result<(usize, usize, usize)> {
    let heads = config.count("num_attention_heads", 32, 512)?;
    let default = match family {
        Family::Mistral if absent(config, "num_key_value_heads") => 8,
        Family::Qwen2 | Family::Qwen3 if absent(config, "num_key_value_heads") => 32,
        _ => heads,
    };
    let key_heads = config.get_or("num_key_value_heads", default)?;
    if !heads.is_multiple_of(key_heads) {
        return Err(config.unsupported(
            "num_key_value_heads",
            format!("divisors of the {heads} attention heads"),
        ));
    }
    let size = config.get_or(
        "head_dim",
        if family == Family::Qwen3 {
            128
        } else {
            width / heads
        },
    )?;
    if !HEAD_SIZES.contains(&size) || !size.is_multiple_of(VECTOR) {
        return Err(config.error(
            "head_dim",
            format!(
                "comes to {size}, which is not supported (supported: multiples of 8 from 16 to 128)"
            ),
        ));
    }
    Ok((heads, key_heads, size))
}

fn windows(config: &Config, family: Family) -> Result<Vec<Option<usize>>> {
    let layers = config.count("num_hidden_layers", 32, 1024)?;
    let (enabled, first) = match family {
        Family::Llama => (false, 0),
        Family::Mistral => (true, 0),
        Family::Qwen2 | Family::Qwen3 => (
            config.get_or("use_sliding_window", false)?,
            config.get_or("max_window_layers", 28)?,
        ),
    };
    let set = enabled
        && (absent(config, "sliding_window") || config.get::<u64>("sliding_window")?.is_some());
    let window = set
        .then(|| config.count("sliding_window", 4096, usize::MAX))
        .transpose()?;
    let Some(types) = config.get::<Vec<String>>("layer_types")? else {
        return Ok((0..layers)
            .map(|layer| window.filter(|_| layer >= first))
            .collect());
    };
    if types.len() != layers {
        return Err(config.error(
            "layer_types",
            format!("has {} entries for {layers} layers", types.len()),
        ));
    }
    let window_of = |kind: &String| match kind.as_str() {
        "full_attention" => Ok(None),
        "sliding_attention" if set => Ok(window),
        _ => {
            let supported = "full_attention, and sliding_attention with a sliding window";
            let problem = format!("has {kind:?}, which is not supported (supported: {supported})");
            Err(config.error("layer_types", problem))
        }
    };
    types.iter().map(window_of).collect()
}

fn end_tokens(folder: &Path, config: &Config, family: Family) -> Result<Vec<u32>> {
    const KEY: &str = "eos_token_id";
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a token id or a list of them")]
    enum Ids {
        One(i64),
        Many(Vec<i64>),
    }
    let generation = Config::open_optional(folder.join("generation_config.json"))?;
    let preferred = generation
        .map(|file| file.get::<Ids>(KEY))
        .transpose()?
        .flatten();
    let ids = match preferred.or(config.get(KEY)?) {
        Some(Ids::One(id)) => vec![id],
        Some(Ids::Many(ids)) => ids,
        None if absent(config, KEY) && matches!(family, Family::Llama | Family::Mistral) => vec![2],
        None => Vec::new(),
    };
    // Some configs write -1 for none.
    Ok(ids
        .into_iter()
        .filter_map(|id| id.try_into().ok())
        .collect())
}
