//! A DINOv2 with random weights, saved as transformers saves one. The command's tests and the
//! benchmarks include this file too.

use std::collections::BTreeMap;
use std::path::Path;

use crosswire_layers::DType;
use serde_json::Value;

use super::tensors::{random, save};

pub struct RandomDinov2 {
    pub config: Value,
    /// Each tensor's shape and values.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl RandomDinov2 {
    /// `config` gives the sizes. Norms, biases and layer scales are random too.
    pub fn new(config: Value, deviation: f32) -> Self {
        let number = |key: &str| config[key].as_u64().unwrap_or(0) as usize;
        let (width, patch) = (number("hidden_size"), number("patch_size"));
        let positions = 1 + (number("image_size") / patch).pow(2);
        let mut shapes = vec![
            ("embeddings.cls_token".to_owned(), vec![1, 1, width]),
            ("embeddings.mask_token".into(), vec![1, width]),
            (
                "embeddings.position_embeddings".into(),
                vec![1, positions, width],
            ),
        ];
        if let registers @ 1.. = number("num_register_tokens") {
            shapes.push((
                "embeddings.register_tokens".into(),
                vec![1, registers, width],
            ));
        }
        let mut modules = vec![
            (
                "embeddings.patch_embeddings.projection".to_owned(),
                vec![width, 3, patch, patch],
            ),
            ("layernorm".into(), vec![width]),
        ];
        let gated = (width * 8 / 3).next_multiple_of(8);
        let mlp = match config["use_swiglu_ffn"] == true {
            true => [
                ("weights_in", [2 * gated, width]),
                ("weights_out", [width, gated]),
            ],
            false => [("fc1", [4 * width, width]), ("fc2", [width, 4 * width])],
        };
        for layer in (0..number("num_hidden_layers")).map(|i| format!("encoder.layer.{i}")) {
            for part in [
                "attention.query",
                "attention.key",
                "attention.value",
                "output.dense",
            ] {
                modules.push((format!("{layer}.attention.{part}"), vec![width, width]));
            }
            for (i, (name, shape)) in (1..).zip(mlp) {
                modules.push((format!("{layer}.norm{i}"), vec![width]));
                modules.push((format!("{layer}.mlp.{name}"), shape.into()));
                shapes.push((format!("{layer}.layer_scale{i}.lambda1"), vec![width]));
            }
        }
        for (name, shape) in modules {
            if config["qkv_bias"] != false || !name.contains("attention.attention") {
                shapes.push((format!("{name}.bias"), vec![shape[0]]));
            }
            shapes.push((format!("{name}.weight"), shape));
        }

        let tensors = (0..).zip(shapes).map(|(seed, (name, shape))| {
            let mut values = random(seed, shape.iter().product(), deviation);
            if shape.len() == 1 && !name.ends_with("bias") {
                values.iter_mut().for_each(|gain| *gain += 1.0);
            }
            (name, (shape, values))
        });
        Self {
            tensors: tensors.collect(),
            config,
        }
    }

    pub fn save(&self, folder: &Path) {
        std::fs::write(folder.join("config.json"), self.config.to_string()).unwrap();
        let tensors = self.tensors.iter();
        let entries =
            tensors.map(|(name, (shape, values))| (&name[..], DType::F32, &shape[..], &values[..]));
        save(
            &folder.join("model.safetensors"),
            &entries.collect::<Vec<_>>(),
        );
    }
}
