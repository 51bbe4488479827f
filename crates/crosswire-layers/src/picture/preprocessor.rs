//! A model's `preprocessor_config.json`, with the defaults of transformers' `BitImageProcessor`.

use std::path::Path;

use super::format::MAX_SIDE;
use super::{Filter, Framing, ImageToTensor};
use crate::{Config, Result};

const DEFAULT_SIDE: usize = 224;
const DEFAULT_MEAN: [f32; 3] = [0.481_454_66, 0.457_827_5, 0.408_210_73];
const DEFAULT_STD: [f32; 3] = [0.268_629_54, 0.261_302_6, 0.275_777_1];

/// How a model wants its pictures.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Preprocessor {
    /// The resize and the crop.
    pub framing: Framing,
    /// The filter and the normalisation.
    pub to_tensor: ImageToTensor,
}

impl Preprocessor {
    /// The file that [`open`](Self::open) reads.
    pub const FILE: &str = "preprocessor_config.json";

    /// Reads a model folder's `preprocessor_config.json`.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let config = Config::open(folder.as_ref().join(Self::FILE))?;
        // Other processors give the same keys other meanings and defaults.
        let kind = config.get::<String>("image_processor_type")?;
        if kind.is_some_and(|kind| !kind.starts_with("BitImageProcessor")) {
            return Err(config.unsupported("image_processor_type", "BitImageProcessor"));
        }
        for key in ["do_pad", "do_flip_channel_order"] {
            if config.get_or(key, false)? {
                return Err(config.unsupported(key, false));
            }
        }
        let framing = framing(&config)?;
        let filter = match config.get_or("resample", 3)? {
            0 => Filter::Nearest,
            1 => Filter::Lanczos,
            2 => Filter::Bilinear,
            3 => Filter::Bicubic,
            _ => {
                return Err(config.unsupported(
                    "resample",
                    "0 (nearest), 1 (Lanczos), 2 (bilinear), 3 (bicubic)",
                ));
            }
        };
        let (mean, std) = match config.get_or("do_normalize", true)? {
            true => (
                channels(&config, "image_mean", DEFAULT_MEAN)?,
                channels(&config, "image_std", DEFAULT_STD)?,
            ),
            false => ([0.0; 3], [1.0; 3]),
        };
        if !std.iter().all(|std| std.is_normal()) {
            return Err(config.unsupported("image_std", "numbers other than zero"));
        }
        // Shaders see 8-bit pixels already divided by 255.
        let rescale = 255.0
            * match config.get_or("do_rescale", true)? {
                true => config.positive("rescale_factor", 1.0 / 255.0)?,
                false => 1.0,
            };
        let unscaled = |values: [f32; 3]| values.map(|value| (f64::from(value) / rescale) as f32);
        let to_tensor = ImageToTensor::new(framing.size())
            .filter(filter)
            .normalise(unscaled(mean), unscaled(std));
        Ok(Self { framing, to_tensor })
    }
}

enum Size {
    /// One number. For `size` it is the shortest edge, and for `crop_size` a square.
    Side(usize),
    Exact([usize; 2]),
}

fn framing(config: &Config) -> Result<Framing> {
    let resize = config
        .get_or("do_resize", true)?
        .then(|| size(config, "size"))
        .transpose()?;
    let crop = config
        .get_or("do_center_crop", true)?
        .then(|| size(config, "crop_size"))
        .transpose()?;
    let crop = crop.map(|crop| match crop {
        Size::Side(side) => [side; 2],
        Size::Exact(size) => size,
    });
    match (resize, crop) {
        (Some(Size::Side(edge)), Some(crop)) => Ok(Framing::shortest_edge(edge, crop)),
        (Some(Size::Exact(size)), crop) => Ok(Framing::resized(size, crop.unwrap_or(size))),
        (None, Some(crop)) => Ok(Framing::cropped(crop)),
        (_, None) => Err(config.unsupported(
            "do_center_crop",
            "true, unless pictures are resized to a height and a width",
        )),
    }
}

fn size(config: &Config, key: &str) -> Result<Size> {
    let in_range = |side: usize| (1..=MAX_SIDE).contains(&side);
    if let Ok(Some([height, width])) = config.get::<[usize; 2]>(key)
        && in_range(height)
        && in_range(width)
    {
        return Ok(Size::Exact([width, height]));
    }
    let Ok(Some(section)) = config.section(key) else {
        return config.count(key, DEFAULT_SIDE, MAX_SIDE).map(Size::Side);
    };
    let mut given = Vec::new();
    for name in section.keys() {
        if section.get::<serde_json::Value>(name)?.is_some() {
            given.push(name);
        }
    }
    given.sort_unstable();
    let side = |name: &str| section.count(name, 0, MAX_SIDE);
    match given[..] {
        ["shortest_edge"] if key == "size" => Ok(Size::Side(side("shortest_edge")?)),
        ["height", "width"] => Ok(Size::Exact([side("width")?, side("height")?])),
        _ => Err(config.unsupported(
            key,
            "a number, `height` and `width`, or for `size` a `shortest_edge`",
        )),
    }
}

/// One number a channel, or one for all.
fn channels(config: &Config, key: &str, default: [f32; 3]) -> Result<[f32; 3]> {
    let values = match config.get::<f32>(key) {
        Ok(Some(value)) => [value; 3],
        _ => config.get_or(key, default)?,
    };
    match values.iter().all(|value| value.is_finite()) {
        true => Ok(values),
        false => Err(config.unsupported(key, "finite numbers")),
    }
}
