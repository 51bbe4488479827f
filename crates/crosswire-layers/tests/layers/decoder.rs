//! Language models against their definition: each family, each location for weights, and generation.

use std::sync::Barrier;
use std::time::Duration;

use crosswire::Gpu;
use crosswire_layers::{
    DType, Decoder, DecoderOptions, Error, Packing, Residency, Result, Sampling, Stop,
};
use serde_json::json;
use tempfile::TempDir;

use crate::random_decoder::{Definition, FULL, RandomDecoder};
use crate::support::assert_refused;

pub fn saved(model: &RandomDecoder) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path(), |_| DType::BF16);
    folder
}

pub fn llama() -> RandomDecoder {
    RandomDecoder::new(Definition::default(), json!({}))
}

pub fn prompt(seed: u64, len: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.u32(..101)).collect()
}

/// `‖found − expected‖ / ‖expected‖`.
pub fn distance(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let error: f32 = found
        .iter()
        .zip(expected)
        .map(|(a, b)| (a - b).powi(2))
        .sum();
    (error / expected.iter().map(|x| x * x).sum::<f32>()).sqrt()
}

/// Each prompt's new tokens.
pub fn generate(decoder: &mut Decoder, prompts: &[Vec<u32>], sampling: Sampling) -> Vec<Vec<u32>> {
    let mut new = vec![Vec::new(); prompts.len()];
    for token in decoder
        .generate(prompts, &sampling)
        .unwrap()
        .map(Result::unwrap)
    {
        new[token.prompt].push(token.id);
    }
    new
}

/// Between them these use every kernel and every option of the config.
pub fn families() -> Vec<RandomDecoder> {
    let base = Definition::default;
    let llama3 = |fraction: f32| {
        let frequency = 500f32.powf(-fraction);
        match std::f32::consts::TAU / frequency {
            ..8.0 => frequency,
            32.0.. => frequency / 8.0,
            wavelength => frequency * (1.0 + 7.0 * (32.0 / wavelength - 1.0) / 3.0) / 8.0,
        }
    };
    let scaling = json!({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 32});
    let all = &["q", "k", "v", "o", "gate", "up", "down"];
    let models = [
        (base(), json!({})),
        (
            Definition {
                frequency: llama3,
                tied: true,
                ..base()
            },
            json!({"rope_theta": 500, "rope_scaling": scaling, "tie_word_embeddings": true}),
        ),
        (
            Definition {
                frequency: |fraction| 1e4f32.powf(-fraction) / 4.0,
                biases: all,
                ..base()
            },
            json!({"rope_scaling": {"type": "linear", "factor": 4.0}, "attention_bias": true, "mlp_bias": true}),
        ),
        (
            Definition {
                windows: vec![5; 2],
                heads: [4, 1],
                ..base()
            },
            json!({"model_type": "mistral", "sliding_window": 5}),
        ),
        (
            Definition {
                windows: vec![FULL, 4],
                biases: &all[..3],
                frequency: |fraction| 1e6f32.powf(-fraction),
                ..base()
            },
            json!({"model_type": "qwen2", "use_sliding_window": true, "sliding_window": 4, "max_window_layers": 1, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}),
        ),
        (
            Definition {
                windows: vec![6, FULL],
                head_norms: true,
                size: 128,
                heads: [2, 1],
                ..base()
            },
            json!({"model_type": "qwen3", "use_sliding_window": true, "sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}),
        ),
    ];
    models
        .into_iter()
        .map(|(definition, config)| RandomDecoder::new(definition, config))
        .collect()
}

/// The least budget that an error names.
pub fn least(loaded: Result<Decoder>) -> u64 {
    match loaded.expect_err("the budget was accepted") {
        Error::Budget { least, .. } => least,
        other => panic!("{other}"),
    }
}

#[test]
fn every_family_gives_the_logits_of_its_definition() {
    let (gpu, ids) = (Gpu::software().unwrap(), prompt(1, 23));
    for model in families() {
        // A chunk of 16 goes through the matrix products, and the other 7 through the fused kernels.
        let mut decoder = Decoder::load(
            &gpu,
            saved(&model).path(),
            &DecoderOptions::default().chunk(16).dtype(DType::F16),
        )
        .unwrap();
        let error = distance(&decoder.logits(&ids).unwrap(), &model.logits(&ids));
        assert!(error < 0.003, "{error} for {}", model.config);
    }
}

/// Runs a model with its weights in each kind of location, and checks that the results stay the same.
pub fn check_homes(gpu: &Gpu, model: &RandomDecoder, tolerance: f32) {
    let (folder, prompts) = (saved(model), [prompt(2, 21), prompt(3, 4)]);
    let load = |options: &DecoderOptions| Decoder::load(gpu, folder.path(), options);
    let all = DecoderOptions::default;
    let mut resident = load(&all()).unwrap();
    let (bytes, logits, few) = (
        resident.residency().vram,
        resident.logits(&prompts[0]).unwrap(),
        resident.logits(&prompts[1]).unwrap(),
    );
    let tokens = generate(&mut resident, &prompts, Sampling::new(6));
    let vram = least(load(&all().vram(0)));
    let ram = least(load(&all().vram(vram).ram(0)));
    assert_eq!(least(load(&all().vram(vram - 1))), vram);

    let check = |name: &str,
                 [vram, ram]: [u64; 2],
                 options: DecoderOptions,
                 expected: fn(Residency) -> bool| {
        let mut decoder = load(&options.vram(vram).ram(ram)).unwrap();
        let at = decoder.residency();
        assert!(
            expected(at) && at.vram <= vram && at.ram <= ram,
            "{name}: {at:?}"
        );
        assert!(decoder.logits(&prompts[1]).unwrap() == few, "{name}");
        let error = distance(&decoder.logits(&prompts[0]).unwrap(), &logits);
        assert!(error <= tolerance, "{name}: {error}");
        assert_eq!(
            generate(&mut decoder, &prompts, Sampling::new(6)),
            tokens,
            "{name}"
        );
    };
    check("packed", [bytes * 88 / 100, 0], all(), |at| {
        at.packed > 0 && at.streamed() == 0
    });
    check("half", [bytes / 2, bytes], all(), |at| {
        at.packed > 0 && at.pinned > 0 && at.disk == 0
    });
    check(
        "unpacked",
        [bytes / 2, bytes],
        all().packing(Packing::None),
        |at| at.packed == 0 && at.pinned > 0,
    );
    check("some on disk", [vram, bytes / 2], all(), |at| {
        at.pinned > 0 && at.disk > 0
    });
    check("least", [vram, ram], all(), |at| at.disk > 0);
    check("every layer", [bytes, bytes], all().stream_layers(), |at| {
        at.packed == 0 && at.pinned > 0
    });

    let mut int8 = load(&all().vram(vram).packing(Packing::Int8)).unwrap();
    assert!(int8.residency().pinned < bytes * 55 / 100);
    let error = distance(&int8.logits(&prompts[0]).unwrap(), &logits);
    assert!(error > 0.0 && error < 0.06, "int8: {error}");
}

#[test]
fn results_are_identical_wherever_the_weights_live() {
    let definition = Definition {
        windows: vec![FULL; 9],
        biases: &["q", "k", "v", "o"],
        ..Definition::default()
    };
    check_homes(
        &Gpu::software().unwrap(),
        &RandomDecoder::new(definition, json!({"attention_bias": true})),
        0.0,
    );
}

/// A model whose head and MLP are large enough to be cut into pieces at the least budget.
pub fn check_pieces(gpu: &Gpu) {
    let definition = Definition {
        vocabulary: 9001,
        mlp: 8200,
        windows: vec![FULL],
        tied: true,
        biases: &["gate", "up", "down"],
        ..Definition::default()
    };
    let folder = saved(&RandomDecoder::new(
        definition,
        json!({"tie_word_embeddings": true, "mlp_bias": true}),
    ));
    let load = |vram| {
        Decoder::load(
            gpu,
            folder.path(),
            &DecoderOptions::default().vram(vram).chunk(9),
        )
    };
    let [whole, cut] = [u64::MAX, least(load(0))].map(|vram| {
        let mut decoder = load(vram).unwrap();
        (
            decoder.logits(&prompt(4, 11)).unwrap(),
            decoder.plan().unwrap().to_string(),
        )
    });
    assert!(
        ["logits from row", "up from row", "down from row"]
            .iter()
            .all(|step| cut.1.contains(step) && !whole.1.contains(step))
    );
    assert!(distance(&cut.0, &whole.0) < 0.01);
}

#[test]
fn matrices_that_are_cut_into_pieces_give_the_same_logits() {
    check_pieces(&Gpu::software().unwrap());
}

pub fn check_batches(gpu: &Gpu) {
    let model = llama();
    let mut decoder = Decoder::load(
        gpu,
        saved(&model).path(),
        &DecoderOptions::default().chunk(48),
    )
    .unwrap();
    // Prompts straddle chunks, one fills a whole chunk and is long enough to split its keys, and
    // ten are too many for the fused kernels.
    for lengths in [
        &[1][..],
        &[7, 140, 2],
        &[3, 1, 9, 2, 30, 4, 4, 6, 1, 5],
        &[1],
    ] {
        let prompts: Vec<_> = lengths
            .iter()
            .zip(0..)
            .map(|(&len, seed)| prompt(seed, len))
            .collect();
        for (prompt, new) in prompts
            .iter()
            .zip(generate(&mut decoder, &prompts, Sampling::new(7)))
        {
            assert_eq!(new.len(), 7);
            model.assert_greedy(prompt, &new);
        }
    }
}

#[test]
fn each_prompt_of_a_batch_gets_its_own_likeliest_tokens() {
    check_batches(&Gpu::software().unwrap());
}

pub fn check_repetition_penalty(gpu: &Gpu) {
    let model = llama();
    let options = DecoderOptions::default().chunk(48);
    let mut decoder = Decoder::load(gpu, saved(&model).path(), &options).unwrap();
    // The prompts end in different chunks, and each round reuses the passes of the one before.
    for (seed, penalty) in [(0, 3.0), (10, 1.3), (20, 0.7)] {
        let prompts = [prompt(seed, 7), prompt(seed + 1, 100), prompt(seed + 2, 1)];
        let sampling = Sampling::new(24).past_the_end();
        let penalised = generate(
            &mut decoder,
            &prompts,
            sampling.clone().repetition_penalty(penalty),
        );
        for (prompt, new) in prompts.iter().zip(&penalised) {
            model.assert_greedy_under(penalty, prompt, new);
        }
        assert_ne!(penalised, generate(&mut decoder, &prompts, sampling));
    }
}

#[test]
fn a_repetition_penalty_covers_the_prompt_and_each_new_token() {
    check_repetition_penalty(&Gpu::software().unwrap());
    for penalty in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        assert!(
            Sampling::new(1)
                .repetition_penalty(penalty)
                .check()
                .is_err()
        );
    }
}

#[test]
fn a_sequence_stops_at_an_end_token_a_limit_or_a_full_context() {
    let (gpu, mut model) = (Gpu::software().unwrap(), llama());
    let prompts = [prompt(5, 3), prompt(6, 4), prompt(7, 14)];
    let load = |model: &RandomDecoder| {
        Decoder::load(&gpu, saved(model).path(), &DecoderOptions::default()).unwrap()
    };
    let free = generate(&mut load(&model), &prompts, Sampling::new(6));
    let end = (1..5)
        .find(|&i| free.concat().iter().filter(|&&id| id == free[0][i]).count() == 1)
        .unwrap();
    model.config["eos_token_id"] = json!([9999, free[0][end]]);
    model.config["max_position_embeddings"] = json!(16);

    let mut decoder = load(&model);
    let tokens = decoder
        .generate(&prompts, &Sampling::new(6))
        .unwrap()
        .map(Result::unwrap);
    let mut stops: Vec<_> = tokens
        .filter_map(|token| Some((token.prompt, token.stop?)))
        .collect();
    stops.sort_by_key(|stop| stop.0);
    assert_eq!(
        stops,
        [
            (0, Stop::EndToken),
            (1, Stop::MaxTokens),
            (2, Stop::Context)
        ]
    );
    assert_eq!(
        generate(&mut decoder, &prompts, Sampling::new(6)),
        [&free[0][..=end], &free[1], &free[2][..3]]
    );
    // A generation that is dropped with runs in flight leaves nothing behind.
    assert_eq!(
        decoder
            .generate(&prompts, &Sampling::new(6))
            .unwrap()
            .take(5)
            .count(),
        5
    );
    assert_eq!(
        generate(&mut decoder, &prompts, Sampling::new(6).past_the_end())[0],
        free[0]
    );
    assert_eq!(
        generate(
            &mut decoder,
            &prompts[1..2],
            Sampling::new(usize::MAX).past_the_end()
        )[0]
        .len(),
        13
    );
    assert_eq!(
        generate(&mut decoder, &prompts, Sampling::new(0)),
        [[]; 3].map(|none: [u32; 0]| none.to_vec())
    );
}

#[test]
fn draws_depend_on_the_seed_and_the_prompts_number() {
    let mut decoder = Decoder::load(
        &Gpu::software().unwrap(),
        saved(&llama()).path(),
        &DecoderOptions::default(),
    )
    .unwrap();
    let (prompts, warm) = ([prompt(8, 3), prompt(8, 3)], || {
        Sampling::new(8).temperature(1.0).top_p(0.9)
    });
    let drawn = generate(&mut decoder, &prompts, warm());
    assert_ne!(drawn[0], drawn[1]);
    assert_eq!(
        generate(&mut decoder, &prompts[..1], warm().first_prompt(1))[0],
        drawn[1]
    );
    assert_ne!(
        generate(&mut decoder, &prompts, warm().seed(1 << 40)),
        drawn
    );
    assert_eq!(
        generate(&mut decoder, &prompts, warm().top_p(1e-6)),
        generate(&mut decoder, &prompts, Sampling::new(8))
    );
}

#[test]
fn bad_requests_are_refused_and_the_model_still_works() {
    let mut model = llama();
    model
        .tensors
        .get_mut("model.embed_tokens.weight")
        .unwrap()
        .1[100 * 64] = f32::NAN;
    let mut decoder = Decoder::load(
        &Gpu::software().unwrap(),
        saved(&model).path(),
        &DecoderOptions::default(),
    )
    .unwrap();
    let one = || Sampling::new(1);
    assert_refused(decoder.generate(&[vec![1], vec![]], &one()), &["no tokens"]);
    assert_refused(decoder.generate(&[[101]], &one()), &["101", "vocabulary"]);
    assert_refused(decoder.generate(&[[1; 2049]], &one()), &["2049", "2048"]);
    assert_refused(decoder.generate(&[[1]; 1025], &one()), &["1025", "1024"]);
    assert_refused(
        decoder.generate(&[[1]], &one().temperature(f32::NAN)),
        &["temperature"],
    );
    assert_refused(decoder.generate(&[[1]], &one().top_p(0.0)), &["top-p"]);
    assert_refused(decoder.generate(&[[100]], &one()), &["not finite"]);
    model.assert_greedy(
        &[1],
        &generate(&mut decoder, &[vec![1]], Sampling::new(3))[0],
    );
}

/// Loads at the least budgets, which leave weights on disk.
fn from_disk(gpu: &Gpu, folder: &TempDir) -> Decoder {
    let load =
        |vram, ram| Decoder::load(gpu, folder, &DecoderOptions::default().vram(vram).ram(ram));
    let vram = least(load(0, 0));
    let decoder = load(vram, least(load(vram, 0))).unwrap();
    assert!(decoder.residency().disk > 0);
    decoder
}

#[test]
fn a_checkpoint_that_is_cut_short_while_it_streams_fails_by_name_and_can_recover() {
    let (gpu, folder) = (Gpu::software().unwrap(), saved(&llama()));
    let mut decoder = from_disk(&gpu, &folder);
    let before = generate(&mut decoder, &[vec![1, 2]], Sampling::new(3));
    let path = folder.path().join("model.safetensors");
    let bytes = std::fs::read(&path).unwrap();
    std::fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    assert_refused(
        decoder.generate(&[[1, 2]], &Sampling::new(3)),
        &["model.safetensors"],
    );
    std::fs::write(&path, bytes).unwrap();
    assert_eq!(
        generate(&mut decoder, &[vec![1, 2]], Sampling::new(3)),
        before
    );
}

#[test]
fn steps_need_none_of_the_callers_rayon_threads() {
    let definition = Definition {
        mlp: 8200,
        ..Definition::default()
    };
    let folder = saved(&RandomDecoder::new(definition, json!({})));
    let gpu = Gpu::builder()
        .software()
        .timeout(Duration::from_secs(20))
        .open()
        .unwrap();
    let mut decoder = from_disk(&gpu, &folder);

    // Every thread of the global pool is blocked, as when a `par_iter` waits for runs.
    let barrier = Barrier::new(rayon::current_num_threads() + 1);
    let logits = rayon::in_place_scope(|scope| {
        scope.spawn_broadcast(|_, _| {
            barrier.wait();
            barrier.wait();
        });
        barrier.wait();
        let logits = decoder.logits(&prompt(1, 3));
        barrier.wait();
        logits
    });
    assert_eq!(logits.unwrap(), decoder.logits(&prompt(1, 3)).unwrap());
}

#[test]
fn a_cache_larger_than_memory_is_refused_with_advice() {
    let mut model = llama();
    model.config["max_position_embeddings"] = json!(1 << 24);
    let (gpu, options) = (Gpu::software().unwrap(), DecoderOptions::default());
    let mut decoder = Decoder::load(&gpu, saved(&model).path(), &options).unwrap();
    assert_refused(
        decoder.generate(&[[1]; 60], &Sampling::new(usize::MAX)),
        &["a cache of", "fewer tokens"],
    );
}
