//! The random 1.1B Llama that the `llm_*` benchmarks and peers_llm.py share.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use crosswire::{bf16, bytemuck};
use rayon::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

pub const VOCABULARY: usize = 32_000;
const WIDTH: usize = 2048;
const MLP: usize = 5632;
const LAYERS: usize = 22;
const KEYS: usize = WIDTH / 32 * 4;

/// The model's folder. Its 2.2 GB are written once and stay in the temporary folder, for the other
/// processes. The bundle's run.sh gives them one that it removes.
pub fn folder() -> Result<PathBuf> {
    let folder = std::env::temp_dir().join("crosswire-bench-llama");
    if !folder.exists() {
        let draft = tempfile::tempdir()?;
        write(draft.path())?;
        fs::rename(draft.keep(), &folder)?;
    }
    Ok(folder)
}

/// The same as `prompt` in peers_llm.py.
pub fn prompt(len: usize) -> Vec<u32> {
    (0..len)
        .map(|i| ((i * i * 31 + i * 7919 + 1) % VOCABULARY) as u32)
        .collect()
}

fn write(folder: &Path) -> Result<()> {
    let layer = |i| {
        let parts: [(_, &[_]); 9] = [
            ("input_layernorm", &[WIDTH]),
            ("self_attn.q_proj", &[WIDTH, WIDTH]),
            ("self_attn.k_proj", &[KEYS, WIDTH]),
            ("self_attn.v_proj", &[KEYS, WIDTH]),
            ("self_attn.o_proj", &[WIDTH, WIDTH]),
            ("post_attention_layernorm", &[WIDTH]),
            ("mlp.gate_proj", &[MLP, WIDTH]),
            ("mlp.up_proj", &[MLP, WIDTH]),
            ("mlp.down_proj", &[WIDTH, MLP]),
        ];
        parts
            .map(|(name, shape)| (format!("model.layers.{i}.{name}.weight"), shape))
            .to_vec()
    };
    let ends: [(_, &[_]); 3] = [
        ("model.embed_tokens", &[VOCABULARY, WIDTH]),
        ("lm_head", &[VOCABULARY, WIDTH]),
        ("model.norm", &[WIDTH]),
    ];
    let ends = ends.map(|(name, shape)| vec![(format!("{name}.weight"), shape)]);
    let shards: Vec<_> = ends.into_iter().chain((0..LAYERS).map(layer)).collect();
    let file = |shard| format!("model-{shard}.safetensors");

    shards
        .par_iter()
        .enumerate()
        .try_for_each(|(shard, tensors)| {
            let values: Vec<_> = (0..)
                .zip(tensors)
                .map(|(i, (_, shape))| normal(shard as u64 * 16 + i, shape))
                .collect();
            let mut views = Vec::new();
            for ((name, shape), values) in tensors.iter().zip(&values) {
                views.push((
                    name,
                    TensorView::new(Dtype::BF16, shape.to_vec(), bytemuck::cast_slice(values))?,
                ));
            }
            let metadata = [("format".into(), "pt".into())].into();
            safetensors::serialize_to_file(views, Some(metadata), &folder.join(file(shard)))
        })?;
    let homes = shards
        .iter()
        .enumerate()
        .flat_map(|(shard, tensors)| tensors.iter().map(move |(name, _)| (name, file(shard))));
    let index = json!({"metadata": {}, "weight_map": homes.collect::<BTreeMap<_, _>>()});
    fs::write(
        folder.join("model.safetensors.index.json"),
        index.to_string(),
    )?;
    let config = json!({
        "model_type": "llama", "architectures": ["LlamaForCausalLM"], "dtype": "bfloat16",
        "vocab_size": VOCABULARY, "hidden_size": WIDTH, "intermediate_size": MLP, "num_hidden_layers": LAYERS,
        "num_attention_heads": 32, "num_key_value_heads": 4, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
    });
    Ok(fs::write(folder.join("config.json"), config.to_string())?)
}

/// Normal weights, by the Box-Muller transform. A norm's lie around one.
fn normal(seed: u64, shape: &[usize]) -> Vec<bf16> {
    let (mean, deviation) = if shape.len() == 1 {
        (1.0, 0.1)
    } else {
        (0.0, 0.02)
    };
    let mut values = vec![[bf16::ZERO; 2]; shape.iter().product::<usize>() / 2];
    values
        .par_chunks_mut(1 << 18)
        .enumerate()
        .for_each(|(chunk, pairs)| {
            let mut random = fastrand::Rng::with_seed(seed << 32 | chunk as u64);
            for pair in pairs {
                let radius = deviation * (-2.0 * (1.0 - random.f32()).ln()).sqrt();
                let (sine, cosine) = (std::f32::consts::TAU * random.f32()).sin_cos();
                *pair = [sine, cosine].map(|part| bf16::from_f32(mean + radius * part));
            }
        });
    values.into_flattened()
}
