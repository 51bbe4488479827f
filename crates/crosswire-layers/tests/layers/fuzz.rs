//! Seeded mutations of a model's files: each loads, or gives an error that names the file.

use std::fs;
use std::path::Path;

use crosswire_layers::{Architecture, Checkpoint, DType, Dinov2Loader, Preprocessor, Result};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::decoder::families;
use crate::random_dinov2::RandomDinov2;
use crate::support::assert_refused;
use crate::tensors::save;

const ROUNDS: u64 = 1500;

/// Replaces one value, at any depth, with an awkward one or with one of its siblings.
fn mutate(rng: &mut Rng, value: &mut Value) {
    let mut children: Vec<_> = match value {
        Value::Object(map) => map.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if children.is_empty() {
        return;
    }
    let sibling = children[rng.usize(..children.len())].clone();
    let child = children.swap_remove(rng.usize(..children.len()));
    let awkward = json!([
        null,
        true,
        "",
        "linear",
        [],
        {},
        [0, 0],
        -1,
        0,
        1,
        7,
        0.5,
        1e-300,
        1e300,
        u64::MAX
    ]);
    match rng.u8(..8) {
        0..6 if child.is_object() || child.is_array() => mutate(rng, child),
        0 => *child = sibling,
        1 | 2 => *child = json!((1u64 << rng.u32(..64)) - rng.u64(..2)),
        _ => *child = rng.choice(awkward.as_array().unwrap()).unwrap().clone(),
    }
}

/// Opens mutants of `originals`, and asserts that they reached both outcomes.
fn fuzz(folder: &Path, originals: &[Value], open: impl Fn(&[u8]) -> Result<()>) {
    let mut accepted = 0;
    for seed in 0..ROUNDS {
        let mut rng = Rng::with_seed(seed);
        let mut value = rng.choice(originals).unwrap().clone();
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut rng, &mut value));
        let mut text = value.to_string().into_bytes();
        if seed % 8 == 0 {
            let at = rng.usize(..text.len());
            text[at] = rng.u8(..);
        }
        match open(&text).map_err(|error| error.to_string()) {
            Ok(()) => accepted += 1,
            Err(error) => assert!(error.contains(folder.to_str().unwrap()), "{value}: {error}"),
        }
    }
    assert!((1..ROUNDS).contains(&accepted), "{accepted} were accepted");
}

fn fuzz_config<T>(folder: &Path, file: &str, originals: &[Value], open: fn(&Path) -> Result<T>) {
    fuzz(folder, originals, |text| {
        fs::write(folder.join(file), text).unwrap();
        open(folder).map(drop)
    });
}

#[test]
fn language_models() {
    let configs: Vec<_> = families().into_iter().map(|model| model.config).collect();
    let folder = tempfile::tempdir().unwrap();
    fuzz_config(folder.path(), "config.json", &configs, |folder| {
        Architecture::open(folder)
    });
}

#[test]
fn vision_models() {
    let config = json!({
        "model_type": "dinov2_with_registers", "hidden_size": 32, "num_attention_heads": 2,
        "num_hidden_layers": 1, "patch_size": 2, "image_size": 4, "num_register_tokens": 1,
        "mlp_ratio": 4, "layer_norm_eps": 1e-6, "use_swiglu_ffn": false, "hidden_act": "gelu",
    });
    let folder = tempfile::tempdir().unwrap();
    RandomDinov2::new(config.clone(), 0.1).save(folder.path());
    fuzz_config(folder.path(), "config.json", &[config], |folder| {
        Dinov2Loader::open(folder)
    });
}

#[test]
fn preprocessors() {
    let config = json!({
        "size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}, "resample": 3,
        "do_resize": true, "do_center_crop": true, "rescale_factor": 0.004,
        "image_mean": [0.5, 0.5, 0.5], "image_std": [0.2, 0.2, 0.2],
    });
    let folder = tempfile::tempdir().unwrap();
    fuzz_config(folder.path(), Preprocessor::FILE, &[config], |folder| {
        Preprocessor::open(folder)
    });
}

#[test]
fn safetensors_headers() {
    let header = json!({
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
        "b": {"dtype": "F16", "shape": [4], "data_offsets": [24, 32]},
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    fuzz(folder.path(), &[header], |text| {
        let length = (text.len() as u64).to_le_bytes();
        fs::write(&path, [&length, text, &[0; 32]].concat()).unwrap();
        Checkpoint::open(&path)?
            .tensor("a", &[2, 3])?
            .read(0, &mut [0f32; 6])
    });
}

#[test]
fn files_past_their_limits_are_refused_unread() {
    let folder = tempfile::tempdir().unwrap();
    let lengthen = |path: &Path| {
        let file = fs::File::options().append(true).create(true).open(path);
        file.unwrap().set_len(101_000_000).unwrap();
    };
    let path = folder.path().join("model.safetensors");
    save(&path, &[("a", DType::F32, &[1], &[1.0])]);
    let mut bytes = fs::read(&path).unwrap();
    bytes[..8].copy_from_slice(&100_000_001u64.to_le_bytes());
    fs::write(&path, bytes).unwrap();
    lengthen(&path);
    assert_refused(Checkpoint::open(&path), &["length is impossible"]);
    lengthen(&folder.path().join("config.json"));
    assert_refused(Architecture::open(folder.path()), &["limit of 64 MiB"]);
}
