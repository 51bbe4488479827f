//! Language models' folders as transformers saves them, and as they go wrong.

use crosswire::Gpu;
use crosswire_layers::{Architecture, DType, Decoder, DecoderOptions, Result};
use serde_json::{Value, json};

use crate::decoder::{distance, llama, prompt, saved};
use crate::random_decoder::{Definition, RandomDecoder};
use crate::support::assert_refused;

fn logits(model: &RandomDecoder, dtype: impl Fn(&str) -> DType) -> Result<Vec<f32>> {
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path(), dtype);
    Decoder::load(&Gpu::software()?, folder.path(), &DecoderOptions::default())?
        .logits(&prompt(1, 6))
}

fn architecture(config: Value, generation: Option<Value>) -> Result<Architecture> {
    let folder = tempfile::tempdir().unwrap();
    for (name, value) in [
        ("config.json", Some(config)),
        ("generation_config.json", generation),
    ] {
        value.inspect(|value| std::fs::write(folder.path().join(name), value.to_string()).unwrap());
    }
    Architecture::open(folder.path())
}

#[test]
fn every_stored_type_and_mixture_loads() {
    let model = llama();
    let expected = model.logits(&prompt(1, 6));
    let mixed = |name: &str| match name {
        _ if name.contains("norm") || name.contains("gate") => DType::F32,
        _ if name.contains("k_proj") => DType::F16,
        _ => DType::BF16,
    };
    let error =
        |dtype: &dyn Fn(&str) -> DType| distance(&logits(&model, dtype).unwrap(), &expected);
    assert!(error(&|_| DType::F32) < 0.003 && error(&|_| DType::F16) < 0.003);
    assert!(error(&|_| DType::BF16) < 0.02 && error(&mixed) < 0.02);
}

#[test]
fn a_tied_table_may_have_either_name_or_both_and_leftover_buffers_are_ignored() {
    let mut model = RandomDecoder::new(
        Definition {
            tied: true,
            ..Definition::default()
        },
        json!({"tie_word_embeddings": true}),
    );
    let bytes = |model: &RandomDecoder| {
        Decoder::load(
            &Gpu::software().unwrap(),
            saved(model).path(),
            &DecoderOptions::default(),
        )
        .unwrap()
        .residency()
    };
    let (expected, once) = (logits(&model, |_| DType::BF16).unwrap(), bytes(&model));
    let table = model.tensors["model.embed_tokens.weight"].clone();
    model.tensors.insert("lm_head.weight".into(), table);
    model.tensors.insert(
        "model.layers.0.self_attn.rotary_emb.inv_freq".into(),
        (vec![8], vec![1.0; 8]),
    );
    assert_eq!(bytes(&model), once);
    model.tensors.remove("model.embed_tokens.weight");
    assert_eq!(logits(&model, |_| DType::BF16).unwrap(), expected);
}

#[test]
fn an_unused_missing_or_misshapen_tensor_is_named() {
    let refused = |change: fn(&mut RandomDecoder), words: &[&str]| {
        let mut model = llama();
        change(&mut model);
        assert_refused(logits(&model, |_| DType::BF16), words);
    };
    refused(
        |model| model.config["num_hidden_layers"] = json!(2),
        &["model.layers.2.", "not used"],
    );
    refused(
        |model| model.config["attention_bias"] = json!(true),
        &["q_proj.bias", "missing"],
    );
    refused(
        |model| model.config["intermediate_size"] = json!(96),
        &["gate_proj.weight", "[104, 64]", "[96, 64]"],
    );
    refused(
        |model| drop(model.tensors.remove("lm_head.weight")),
        &["lm_head.weight", "missing"],
    );
}

#[test]
fn an_unsupported_value_is_named() {
    for (key, value, word) in [
        ("model_type", json!("gemma"), "gemma"),
        ("hidden_act", json!("gelu"), "gelu"),
        ("hidden_size", json!(60), "multiples of 8"),
        ("hidden_size", json!("64"), "malformed"),
        ("num_hidden_layers", json!(1u64 << 40), "1024"),
        ("num_attention_heads", json!(0), "1 to"),
        ("num_key_value_heads", json!(0), "divisors"),
        ("num_key_value_heads", json!(3), "divisors"),
        ("head_dim", json!(256), "128"),
        ("rms_norm_eps", json!(-1), "above zero"),
        ("rope_theta", json!(0), "above zero"),
        ("partial_rotary_factor", json!(0.5), "0.5"),
        ("rope_interleaved", json!(true), "true"),
        ("rope_scaling", json!({"type": "yarn", "factor": 4}), "yarn"),
        (
            "rope_scaling",
            json!({"rope_type": "llama3", "factor": 4}),
            "low_freq_factor",
        ),
        (
            "rope_parameters",
            json!({"rope_type": "default", "mrope_section": [2, 3, 3]}),
            "mrope_section",
        ),
        (
            "quantization_config",
            json!({"quant_method": "gptq"}),
            "gptq",
        ),
        ("layer_types", json!(["full_attention"]), "3 layers"),
        (
            "layer_types",
            json!(["full_attention", "chunked_attention", "full_attention"]),
            "chunked_attention",
        ),
        ("eos_token_id", json!("</s>"), "token id"),
    ] {
        let mut config = llama().config;
        config[key] = value;
        assert_refused(architecture(config, None), &["config.json", key, word]);
    }
}

#[test]
fn absent_keys_have_the_defaults_of_transformers() {
    for (family, vocabulary, context, ends) in [
        ("llama", 32_000, 2048, &[2][..]),
        ("mistral", 32_000, 131_072, &[2]),
        ("qwen2", 151_936, 32_768, &[]),
        ("qwen3", 151_936, 32_768, &[]),
    ] {
        let found = architecture(json!({"model_type": family}), None).unwrap();
        assert_eq!(
            (found.vocabulary(), found.context(), found.end_tokens()),
            (vocabulary, context, ends)
        );
    }
}

#[test]
fn end_tokens_come_from_the_generation_config_or_else_the_config() {
    let ends = |config: Value, generation| {
        architecture(
            json!({"model_type": "llama", "eos_token_id": config}),
            generation,
        )
        .unwrap()
        .end_tokens()
        .to_vec()
    };
    assert_eq!(ends(json!([5, 6]), None), [5, 6]);
    assert_eq!(ends(json!(5), Some(json!({"do_sample": true}))), [5]);
    assert_eq!(
        ends(json!(5), Some(json!({"eos_token_id": [7, 8]}))),
        [7, 8]
    );
    assert_eq!(ends(json!(null), Some(json!({"eos_token_id": 7}))), [7]);
    assert!(ends(json!(-1), None).is_empty());
}
