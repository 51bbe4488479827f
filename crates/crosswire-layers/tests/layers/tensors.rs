//! Random values, and safetensors files that hold them.

use std::path::Path;

use crosswire_layers::{DType, Float};
use half::{bf16, f16};
use serde_json::{Map, json};

/// A name, the type to store, a shape and the values.
pub type Entry<'a> = (&'a str, DType, &'a [usize], &'a [f32]);

/// Nearly normal values around zero.
pub fn random(seed: u64, len: usize, deviation: f32) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let value = |_| (rng.f32() + rng.f32() + rng.f32() - 1.5) * 2.0 * deviation;
    (0..len).map(value).collect()
}

/// Writes a safetensors file whose data starts at an odd offset, as the format allows.
pub fn save(path: &Path, entries: &[Entry]) {
    let (mut header, mut data) = (Map::new(), Vec::<u8>::new());
    for &(name, dtype, shape, values) in entries {
        let start = data.len();
        match dtype {
            DType::F16 => data.extend_from_slice(bytemuck::cast_slice(&f16::narrowed(values))),
            DType::BF16 => data.extend_from_slice(bytemuck::cast_slice(&bf16::narrowed(values))),
            _ => data.extend_from_slice(bytemuck::cast_slice(values)),
        }
        let dtype = dtype.to_string().to_uppercase();
        let info = json!({"dtype": dtype, "shape": shape, "data_offsets": [start, data.len()]});
        header.insert(name.into(), info);
    }
    let mut header = serde_json::to_vec(&header).unwrap();
    header.resize(header.len() | 1, b' ');
    let length = (header.len() as u64).to_le_bytes();
    std::fs::write(path, [&length[..], &header, &data].concat()).unwrap();
}
