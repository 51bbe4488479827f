//! Pictures to tensors, against a resize of the whole picture that is then cropped.

use crosswire::{Gpu, bf16, f16};
use crosswire_layers::{
    Filter, Float, Framing, ImageToTensor, Layout, Pictures, Preprocessor, Result,
};
use serde_json::{Value, json};

use crate::reference::{antialiased, cubic};
use crate::support::{assert_close, assert_refused, evaluate};

/// Each pass may round the other way, and the second pass's weights can exceed 1 in sum.
const TWO_LEVELS: f32 = 2.1 / 255.0;

struct Picture {
    size: [usize; 2],
    rgb: Vec<u8>,
}

impl Picture {
    fn noise(size: [usize; 2]) -> Self {
        let mut rgb = vec![0; 3 * size[0] * size[1]];
        fastrand::Rng::with_seed(size[0] as u64).fill(&mut rgb);
        Self { size, rgb }
    }

    fn packed(&self) -> Vec<u32> {
        self.rgb
            .chunks(3)
            .map(|p| u32::from_le_bytes([p[0], p[1], p[2], 7]))
            .collect()
    }

    /// CHW, from 0 to 1, rounded to 8 bits after each pass.
    fn expected(&self, resized: [usize; 2], crop: [usize; 2], filter: Filter) -> Vec<f32> {
        let [across, down] = [0, 1].map(|axis| {
            let (from, to) = (self.size[axis], resized[axis]);
            let sinc = |x: f32| if x == 0.0 { 1.0 } else { x.sin() / x };
            let pi = std::f32::consts::PI;
            let rows = antialiased(from, to, |x| match filter {
                Filter::Bilinear => 1.0 - x.abs().min(1.0),
                Filter::Bicubic => cubic(x, -0.5),
                _ => f32::from(x.abs() < 3.0) * sinc(pi * x) * sinc(pi * x / 3.0),
            });
            rows[(to - crop[axis]) / 2..][..crop[axis]].to_vec()
        });
        let blend = |weights: &[f32], value: &dyn Fn(usize) -> f32| {
            let taps = weights
                .iter()
                .enumerate()
                .filter(|(_, weight)| **weight != 0.0);
            taps.map(|(i, weight)| weight * value(i))
                .sum::<f32>()
                .round()
                .clamp(0.0, 255.0)
        };
        let mut tensor = Vec::new();
        for channel in 0..3 {
            let pixel =
                |x: usize, y: usize| f32::from(self.rgb[3 * (y * self.size[0] + x) + channel]);
            let column = |weights: &Vec<f32>| {
                (0..self.size[1])
                    .map(|y| blend(weights, &|x| pixel(x, y)))
                    .collect()
            };
            let columns: Vec<Vec<f32>> = across.iter().map(column).collect();
            for weights in &down {
                tensor.extend(
                    columns
                        .iter()
                        .map(|column| blend(weights, &|y| column[y]) / 255.0),
                );
            }
        }
        tensor
    }

    fn convert<T: Float>(&self, gpu: &Gpu, framing: Framing, to_tensor: ImageToTensor) -> Vec<f32> {
        evaluate(gpu, |graph| {
            // A black frame comes first, so that the picture is not at the buffer's start.
            let frames = [vec![0; self.rgb.len() / 3], self.packed()].concat();
            let frames = graph.import(&gpu.persistent_from("frames", &frames)?);
            let pictures = Pictures::frames(graph, "frames", frames, self.size, framing)?;
            let tensor = to_tensor.apply::<T>(graph, "tensor", pictures)?;
            Ok(tensor.slice(tensor.len() / 2..tensor.len()))
        })
    }
}

fn resizes_like_pillow(gpu: &Gpu) {
    let crop = [15, 11];
    for (size, resized) in [([97, 40], [38, 16]), ([5, 9], [16, 28]), ([1, 1], [16, 16])] {
        let (picture, framing) = (Picture::noise(size), Framing::shortest_edge(16, crop));
        for filter in [Filter::Bilinear, Filter::Bicubic, Filter::Lanczos] {
            let found =
                picture.convert::<f32>(gpu, framing, ImageToTensor::new(crop).filter(filter));
            let expected = picture.expected(resized, crop, filter);
            assert_close(
                &format!("{size:?} {filter:?}"),
                &found,
                &expected,
                TWO_LEVELS,
            );
        }
    }
}

fn lays_out_and_normalises(gpu: &Gpu) {
    let picture = Picture::noise([21, 15]);
    let (mean, std) = ([0.5, 0.25, 0.0, 0.0], [0.25, 0.5, 2.0, 1.0]);
    let to_tensor = ImageToTensor::new([7, 5])
        .filter(Filter::Nearest)
        .normalise(mean, std);
    let packed = picture.packed();
    let value = |pixel: usize, channel: usize| {
        let bytes = packed[(pixel / 7 * 3 + 1) * 21 + pixel % 7 * 3 + 1].to_le_bytes();
        (f32::from(bytes[channel]) / 255.0 - mean[channel]) / std[channel]
    };
    let planar: Vec<_> = (0..140).map(|i| value(i % 35, i / 35)).collect();
    let interleaved: Vec<_> = (0..140).map(|i| value(i / 4, i % 4)).collect();
    let (whole, nhwc) = (Framing::whole([7, 5]), to_tensor.layout(Layout::Nhwc));
    assert_close(
        "f32",
        &picture.convert::<f32>(gpu, whole, to_tensor),
        &planar,
        1e-5,
    );
    assert_close(
        "f16",
        &picture.convert::<f16>(gpu, whole, to_tensor),
        &planar,
        0.001,
    );
    assert_close(
        "bf16",
        &picture.convert::<bf16>(gpu, whole, nhwc),
        &interleaved,
        0.004,
    );
    let red = to_tensor.normalise([mean[0]], [std[0]]);
    assert_close(
        "one channel",
        &picture.convert::<f16>(gpu, whole, red),
        &planar[..35],
        0.001,
    );
}

fn batches_photographs_of_any_size(gpu: &Gpu) {
    let (crop, filter) = ([12, 12], Filter::Bicubic);
    let framing = Framing::shortest_edge(14, crop);
    // The second is averaged down on the host, so it is smooth, as photographs are at that scale.
    let wave = |i: usize| {
        (128.0
            + 100.0
                * ((i / 3 % 700) as f32 / 90.0 + (i / 2100) as f32 / 60.0 + (i % 3) as f32).sin())
            as u8
    };
    let large = Picture {
        size: [700, 420],
        rgb: (0..3 * 700 * 420).map(wave).collect(),
    };
    let cases = [
        (Picture::noise([30, 50]), [14, 23]),
        (large, [23, 14]),
        (Picture::noise([900, 2]), [6300, 14]),
    ];

    let mut graph = gpu.graph();
    let (pictures, input) = Pictures::photos(&mut graph, "photos", 4, framing).unwrap();
    let to_tensor = ImageToTensor::new(crop).filter(filter);
    let tensor = to_tensor
        .apply::<f32>(&mut graph, "tensor", pictures)
        .unwrap();
    let output = graph.output(tensor);
    let pipeline = graph.compile().unwrap();
    let run = |photos| pipeline.submit(input.set(photos)).unwrap().read(output);

    let photos = cases
        .iter()
        .map(|(picture, _)| framing.photo(&picture.rgb, picture.size).unwrap());
    let photos: Vec<_> = photos.collect();
    let mut expected: Vec<_> = cases
        .iter()
        .flat_map(|(picture, resized)| picture.expected(*resized, crop, filter))
        .collect();
    expected.resize(4 * 3 * 12 * 12, 0.0);
    let too_many = run([&photos[..], &photos[..]].concat()).unwrap_err();
    assert!(
        format!("{too_many:?}").contains("6 photographs"),
        "{too_many:?}"
    );
    assert_close("photographs", &run(photos).unwrap(), &expected, TWO_LEVELS);
}

#[test]
fn shaders_match_the_definition_in_software() {
    let gpu = Gpu::software().unwrap();
    resizes_like_pillow(&gpu);
    lays_out_and_normalises(&gpu);
    batches_photographs_of_any_size(&gpu);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn shaders_match_the_definition_on_the_gpu() {
    let gpu = Gpu::open().unwrap();
    resizes_like_pillow(&gpu);
    lays_out_and_normalises(&gpu);
    batches_photographs_of_any_size(&gpu);
}

#[test]
fn a_crop_larger_than_the_picture_is_black_around_it() {
    let picture = Picture {
        size: [2, 1],
        rgb: vec![255; 6],
    };
    let to_tensor = ImageToTensor::new([4, 3]).normalise([0.0], [1.0]);
    let found = picture.convert::<f32>(
        &Gpu::software().unwrap(),
        Framing::cropped([4, 3]),
        to_tensor,
    );
    assert_close(
        "padded",
        &found,
        &[[0.0; 4], [0.0, 1.0, 1.0, 0.0], [0.0; 4]].concat(),
        1e-6,
    );
}

fn preprocessor(config: Value) -> Result<Preprocessor> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(Preprocessor::FILE), config.to_string()).unwrap();
    Preprocessor::open(folder.path())
}

#[test]
fn the_config_gives_the_framing_in_old_and_new_forms() {
    let size = json!({"height": 20, "width": 30, "shortest_edge": null});
    for (config, framing) in [
        (json!({}), Framing::shortest_edge(224, [224; 2])),
        (
            json!({"size": 256, "crop_size": 200}),
            Framing::shortest_edge(256, [200; 2]),
        ),
        (
            json!({"size": {"shortest_edge": 40}, "crop_size": size}),
            Framing::shortest_edge(40, [30, 20]),
        ),
        (
            json!({"size": size, "do_center_crop": false}),
            Framing::whole([30, 20]),
        ),
        (
            json!({"do_resize": false, "crop_size": [20, 30]}),
            Framing::cropped([30, 20]),
        ),
    ] {
        assert_eq!(preprocessor(config).unwrap().framing, framing);
    }
}

#[test]
fn the_config_gives_the_normalisation() {
    let (gpu, picture) = (
        Gpu::software().unwrap(),
        Picture {
            size: [1, 1],
            rgb: vec![10, 20, 40],
        },
    );
    for (mut config, expected) in [
        (
            json!({"rescale_factor": 0.1, "image_mean": [0, 1, 2], "image_std": 0.5}),
            [2.0, 2.0, 4.0],
        ),
        (
            json!({"do_rescale": false, "do_normalize": false}),
            [10.0, 20.0, 40.0],
        ),
    ] {
        config["crop_size"] = json!(1);
        let Preprocessor {
            framing, to_tensor, ..
        } = preprocessor(config).unwrap();
        assert_close(
            "normalised",
            &picture.convert::<f32>(&gpu, framing, to_tensor),
            &expected,
            1e-5,
        );
    }
}

#[test]
fn unsupported_preprocessing_is_named() {
    for (key, value) in [
        ("image_processor_type", json!("DetrImageProcessor")),
        ("resample", json!(5)),
        ("size", json!({"longest_edge": 300})),
        ("crop_size", json!(0)),
        ("crop_size", json!("224")),
        ("do_center_crop", json!(false)),
        ("image_std", json!([1, 0, 1])),
        ("image_mean", json!([0.5, 0.5])),
    ] {
        assert_refused(
            preprocessor(json!({key: value})),
            &[Preprocessor::FILE, &format!("`{key}`")],
        );
    }
}
