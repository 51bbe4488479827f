//! The layers and DINOv2 in plain f32, from their definitions. Nothing here uses the library.

use crate::random_dinov2::RandomDinov2;

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn linear(x: &[f32], weight: &[f32], bias: &[f32]) -> Vec<f32> {
    let inputs = weight.len() / bias.len();
    let row = |x| {
        weight
            .chunks(inputs)
            .zip(bias)
            .map(move |(weight, bias)| dot(x, weight) + bias)
    };
    x.chunks(inputs).flat_map(row).collect()
}

pub fn norm(x: &[f32], weight: &[f32], bias: &[f32], epsilon: f32, centred: bool) -> Vec<f32> {
    let width = weight.len();
    let row = |x: &[f32]| {
        let mean = f32::from(centred) * x.iter().sum::<f32>() / width as f32;
        let x: Vec<_> = x.iter().map(|x| x - mean).collect();
        let deviation = (dot(&x, &x) / width as f32 + epsilon).sqrt();
        (0..width).map(move |i| x[i] / deviation * weight[i] + bias[i])
    };
    x.chunks(width).flat_map(row).collect()
}

/// `x` times the normal distribution's integral up to `x`, by the midpoint rule.
pub fn gelu(x: f32) -> f32 {
    let step = x.clamp(-6.0, 6.0) / 100.0;
    let density = |i: u8| (-((f32::from(i) + 0.5) * step).powi(2) / 2.0).exp();
    x * (0.5 + (0..100).map(density).sum::<f32>() * step / std::f32::consts::TAU.sqrt())
}

pub fn sigmoid(x: f32) -> f32 {
    0.5 + (x / 2.0).tanh() / 2.0
}

pub fn swiglu(x: &[f32], width: usize) -> Vec<f32> {
    let row = |row: &[f32]| {
        (0..width)
            .map(|i| row[i] * sigmoid(row[i]) * row[width + i])
            .collect::<Vec<_>>()
    };
    x.chunks(2 * width).flat_map(row).collect()
}

pub fn add_scaled(stream: &mut [f32], branch: &[f32], scale: &[f32]) {
    for (i, value) in stream.iter_mut().enumerate() {
        *value += branch[i] * scale[i % scale.len()];
    }
}

/// One row for each whole patch of a CHW picture.
pub fn patches(picture: &[f32], [width, height]: [usize; 2], patch: usize) -> Vec<f32> {
    let mut rows = Vec::new();
    for top in (0..=height - patch).step_by(patch) {
        for left in (0..=width - patch).step_by(patch) {
            for plane in picture.chunks(width * height) {
                (top..top + patch).for_each(|y| rows.extend(&plane[y * width + left..][..patch]));
            }
        }
    }
    rows
}

fn attention([q, k, v]: [Vec<f32>; 3], width: usize, head: usize) -> Vec<f32> {
    let mut out = vec![0.0; q.len()];
    for at in (0..q.len()).step_by(head) {
        let keys = (at % width..k.len()).step_by(width);
        let weight =
            |key: usize| f64::from(dot(&q[at..][..head], &k[key..]) / (head as f32).sqrt()).exp();
        let total: f64 = keys.clone().map(weight).sum();
        keys.for_each(|key| {
            add_scaled(
                &mut out[at..][..head],
                &v[key..],
                &[(weight(key) / total) as f32],
            )
        });
    }
    out
}

/// Keys' cubic, in factored form.
pub fn cubic(x: f32, a: f32) -> f32 {
    let x = x.abs().min(2.0);
    match x < 1.0 {
        true => (x - 1.0) * ((a + 2.0) * x * x - x - 1.0),
        false => a * (x - 1.0) * (x - 2.0) * (x - 2.0),
    }
}

/// The `to × from` matrix that resamples a line with `filter`, stretched when it shrinks.
pub fn antialiased(from: usize, to: usize, filter: impl Fn(f32) -> f32) -> Vec<Vec<f32>> {
    let scale = from as f32 / to as f32;
    let row = |i: usize| {
        let weight =
            |j: usize| filter((j as f32 + 0.5 - (i as f32 + 0.5) * scale) / scale.max(1.0));
        let total: f32 = (0..from).map(weight).sum();
        (0..from).map(|j| weight(j) / total).collect()
    };
    (0..to).map(row).collect()
}

/// The same for PyTorch's plain bicubic, which repeats the ends.
fn bicubic(from: usize, to: usize) -> Vec<Vec<f32>> {
    let row = |i: usize| {
        let centre = (i as f32 + 0.5) * from as f32 / to as f32 - 0.5;
        let mut row = vec![0.0; from];
        for j in -2..from as i32 + 2 {
            row[j.clamp(0, from as i32 - 1) as usize] += cubic(j as f32 - centre, -0.75);
        }
        row
    };
    (0..to).map(row).collect()
}

/// The last hidden state for one CHW picture.
pub fn dinov2(model: &RandomDinov2, picture: &[f32], size: [usize; 2]) -> Vec<f32> {
    let number = |key: &str| model.config[key].as_u64().unwrap() as usize;
    let (width, patch) = (number("hidden_size"), number("patch_size"));
    let find = |name: &str| model.tensors.get(name).map(|(_, values)| values.clone());
    let get = |name: &str| find(name).unwrap();
    let bias = |name: &str| find(&format!("{name}.bias")).unwrap_or(vec![0.0; width]);
    let dense = |x: &[f32], name: &str| linear(x, &get(&format!("{name}.weight")), &bias(name));
    let normed =
        |x: &[f32], name: &str| norm(x, &get(&format!("{name}.weight")), &bias(name), 1e-6, true);

    let (positions, registers) = (
        get("embeddings.position_embeddings"),
        find("embeddings.register_tokens"),
    );
    let side = number("image_size") / patch;
    let [across, down] = size.map(|pixels| match registers {
        Some(_) => antialiased(side, pixels / patch, |x| cubic(x, -0.5)),
        None => bicubic(side, pixels / patch),
    });
    let mut tokens = dense(
        &patches(picture, size, patch),
        "embeddings.patch_embeddings.projection",
    );
    for (i, token) in tokens.chunks_mut(width).enumerate() {
        for (j, position) in positions[width..].chunks(width).enumerate() {
            add_scaled(
                token,
                position,
                &[down[i / across.len()][j / side] * across[i % across.len()][j % side]],
            );
        }
    }
    let mut class = get("embeddings.cls_token");
    add_scaled(&mut class, &positions, &[1.0]);
    let mut stream = [class, registers.unwrap_or_default(), tokens].concat();

    for layer in 0..number("num_hidden_layers") {
        let name = |part: &str| format!("encoder.layer.{layer}.{part}");
        let x = normed(&stream, &name("norm1"));
        let qkv = ["query", "key", "value"]
            .map(|part| dense(&x, &name(&format!("attention.attention.{part}"))));
        let x = attention(qkv, width, width / number("num_attention_heads"));
        add_scaled(
            &mut stream,
            &dense(&x, &name("attention.output.dense")),
            &get(&name("layer_scale1.lambda1")),
        );

        let x = normed(&stream, &name("norm2"));
        let x = match find(&name("mlp.weights_in.bias")) {
            Some(bias) => dense(
                &swiglu(&dense(&x, &name("mlp.weights_in")), bias.len() / 2),
                &name("mlp.weights_out"),
            ),
            None => dense(
                &dense(&x, &name("mlp.fc1"))
                    .into_iter()
                    .map(gelu)
                    .collect::<Vec<_>>(),
                &name("mlp.fc2"),
            ),
        };
        add_scaled(&mut stream, &x, &get(&name("layer_scale2.lambda1")));
    }
    normed(&stream, "layernorm")
}
