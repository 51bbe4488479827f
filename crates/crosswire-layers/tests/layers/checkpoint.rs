//! Checkpoints and configs, whole and damaged.

use std::fs;
use std::path::Path;

use crosswire_layers::{Checkpoint, Config, DType, Float};
use half::{bf16, f16};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::support::assert_refused;
use crate::tensors::{random, save};

const FILE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// Two shards that both hold `b`. The index takes it from the second.
fn sharded() -> TempDir {
    let folder = tempdir().unwrap();
    let one = |name, value: &'static [f32]| (name, DType::F32, &[1usize][..], value);
    save(
        &folder.path().join("first"),
        &[one("a", &[1.0]), one("b", &[-1.0])],
    );
    save(&folder.path().join("second"), &[one("b", &[2.0])]);
    write_index(folder.path(), "second");
    folder
}

fn write_index(folder: &Path, home_of_b: &str) {
    let index = json!({"weight_map": {"a": "first", "b": home_of_b}});
    fs::write(folder.join(INDEX), index.to_string()).unwrap();
}

#[test]
fn mixed_types_at_odd_offsets_convert_across_chunks() {
    let folder = tempdir().unwrap();
    let values = random(0, 600_001, 1.0);
    let shape = [values.len()];
    let entry = |name, dtype| (name, dtype, &shape[..], &values[..]);
    let entries = [
        entry("h", DType::F16),
        entry("f", DType::F32),
        entry("b", DType::BF16),
    ];
    save(&folder.path().join(FILE), &entries);

    let checkpoint = Checkpoint::open(folder.path()).unwrap();
    let tensor = |name| checkpoint.tensor(name, &shape).unwrap();
    assert!(tensor("f").to_vec::<f32>().unwrap() == values);
    assert!(tensor("f").to_vec::<f16>().unwrap() == f16::narrowed(&values));
    assert!(tensor("h").to_vec::<f16>().unwrap() == f16::narrowed(&values));
    let mut tail = vec![0.0; 300_000];
    tensor("b").read(300_001, &mut tail).unwrap();
    assert!(tail == bf16::widened(&bf16::narrowed(&values[300_001..])));
    assert_refused(
        tensor("b").read(300_002, &mut tail),
        &["`b`", "600001 elements"],
    );
}

#[test]
fn the_index_decides_tensor_by_tensor() {
    let folder = sharded();
    let checkpoint = Checkpoint::open(folder.path()).unwrap();
    assert_eq!(checkpoint.get("b").unwrap().to_vec::<f32>().unwrap(), [2.0]);
    assert_eq!(
        Checkpoint::shard_names(folder.path().join(INDEX)).unwrap(),
        ["first", "second"]
    );
}

#[test]
fn a_single_file_wins_over_an_index() {
    let folder = sharded();
    save(
        &folder.path().join(FILE),
        &[("c", DType::F32, &[1], &[3.0])],
    );
    assert!(Checkpoint::open(folder.path()).unwrap().names().eq(["c"]));
}

#[test]
fn unused_missing_and_misshapen_tensors_are_named() {
    let folder = sharded();
    let checkpoint = Checkpoint::open(folder.path()).unwrap();
    assert_refused(checkpoint.get("c"), &[INDEX, "`c` is missing"]);
    assert_refused(
        checkpoint.tensor("a", &[2]),
        &["first", "`a`", "[1]", "[2]"],
    );
    assert_refused(checkpoint.finish(), &["second", "`b` is not used"]);
    checkpoint.ignore(|name| name == "b");
    checkpoint.finish().unwrap();
}

#[test]
fn a_broken_index_names_the_file() {
    let folder = sharded();
    let open = || Checkpoint::open(folder.path());
    write_index(folder.path(), "third");
    assert_refused(open(), &["third", "is missing", "download"]);
    write_index(folder.path(), "../second");
    assert_refused(
        open(),
        &[INDEX, "../second", "not a file in the model's folder"],
    );
    write_index(folder.path(), "second");
    save(&folder.path().join("second"), &[]);
    assert_refused(open(), &["second", "`b` is missing"]);
    fs::write(folder.path().join(INDEX), r#"{"weight_map": {"a": "fir"#).unwrap();
    assert_refused(open(), &[INDEX, "damaged"]);
}

#[test]
fn a_damaged_file_is_named_with_its_cause() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(FILE);
    assert_refused(Checkpoint::open(folder.path()), &["holds neither"]);
    save(&path, &[("a", DType::F32, &[3], &[1.0; 3])]);
    let whole = fs::read(&path).unwrap();
    let refused = |bytes: &[u8], cause: &str| {
        fs::write(&path, bytes).unwrap();
        assert_refused(Checkpoint::open(folder.path()), &[FILE, cause]);
    };
    (0..whole.len()).for_each(|len| refused(&whole[..len], "incomplete"));
    refused(&[&whole[..], b"x"].concat(), "damaged");
    refused(&[&whole[..8], b"x", &whole[9..]].concat(), "damaged header");
    refused(&[0; 64], "damaged header");
    refused(b"PK\x03\x04\x14\0\0\0archive/data.pkl", "PyTorch");
    refused(b"version https://git-lfs.example/spec/v1\n", "git lfs pull");
    refused(b"<!DOCTYPE html><html></html>", "web page");
}

#[test]
fn a_file_that_shrinks_while_open_is_an_error() {
    let folder = sharded();
    let tensor = Checkpoint::open(folder.path()).unwrap().get("b").unwrap();
    fs::write(folder.path().join("second"), b"").unwrap();
    assert_refused(tensor.to_vec::<f32>(), &["second", "could not be read"]);
}

#[cfg(unix)]
#[test]
fn a_cache_of_links_loads_until_a_link_dangles() {
    let (blobs, snapshot) = (sharded(), tempdir().unwrap());
    for name in [INDEX, "first", "second"] {
        std::os::unix::fs::symlink(blobs.path().join(name), snapshot.path().join(name)).unwrap();
    }
    assert!(
        Checkpoint::open(snapshot.path())
            .unwrap()
            .names()
            .eq(["a", "b"])
    );
    fs::remove_file(blobs.path().join("second")).unwrap();
    assert_refused(Checkpoint::open(snapshot.path()), &["second", "link"]);
    fs::remove_file(blobs.path().join(INDEX)).unwrap();
    assert_refused(Checkpoint::open(snapshot.path()), &[INDEX, "link"]);
}

#[test]
fn config_errors_name_the_file_and_the_key() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("config.json");
    assert!(Config::open_optional(&path).unwrap().is_none());
    fs::write(
        &path,
        "\u{feff}{\"none\": null, \"outer\": {\"n\": \"7\"}, \"zero\": 0, \"pair\": [2.0, 3]}",
    )
    .unwrap();
    let config = Config::open(&path).unwrap();
    assert_eq!(config.require::<[u32; 2]>("pair").unwrap(), [2, 3]);
    assert_eq!(config.get_or("none", 3).unwrap(), 3);
    assert_refused(
        config.require::<u32>("none"),
        &["config.json", "`none` is missing"],
    );
    let outer = config.section("outer").unwrap().unwrap();
    assert_refused(outer.get::<u32>("n"), &["`outer.n` is malformed"]);
    assert_refused(config.count("zero", 1, 9), &["`zero` is 0", "1 to 9"]);
    assert_refused(config.positive("zero", 1.0), &["`zero` is 0"]);
    fs::write(&path, "{\"cut\": ").unwrap();
    assert_refused(Config::open(&path), &["config.json", "damaged"]);
}
