//! Pictures to tensors and back, with the layers' `ImageToTensor` and `TensorToImage`.

use crosswire::{Buffer, Graph, Image, bf16, f16};
use crosswire_layers::{Filter, Framing, ImageToTensor, Layout, Pictures, TensorToImage};
use pyo3::prelude::*;

use crate::args::choose;
use crate::error::{Raise, invalid};

/// The `TensorFormat` of `_pictures.py`.
#[derive(FromPyObject)]
pub struct TensorFormat {
    size: [usize; 2],
    dtype: String,
    filter: String,
    layout: String,
    /// The mean and the deviation of each channel.
    channels: Vec<(f32, f32)>,
}

/// Evaluates `$body` with `$float` as the format's type.
macro_rules! with_float {
    ($format:ident, $float:ident => $body:expr) => {
        with_float!($format, $float => $body, "float32": f32, "float16": f16, "bfloat16": bf16)
    };
    ($format:ident, $float:ident => $body:expr, $($name:literal: $type:ty),*) => {
        match &*$format.dtype {
            $($name => {
                type $float = $type;
                $body.raise()
            })*
            other => Err(invalid(format!(
                "a picture's tensor is float32, float16 or bfloat16, not {other}"
            ))),
        }
    };
}

/// Gives a converter the format's filter, layout and channels.
macro_rules! configured {
    ($converter:ident, $scale:ident, $format:ident) => {{
        let filters = [
            Filter::Nearest,
            Filter::Bilinear,
            Filter::Bicubic,
            Filter::Lanczos,
        ];
        let converter = $converter::new($format.size)
            .filter(choose("filter", &$format.filter, &filters)?)
            .layout(choose(
                "layout",
                &$format.layout,
                &[Layout::Nchw, Layout::Nhwc],
            )?);
        let (means, deviations) = (
            |c: usize| $format.channels[c].0,
            |c: usize| $format.channels[c].1,
        );
        use std::array::from_fn;
        match $format.channels.len() {
            1 => converter.$scale::<1>(from_fn(means), from_fn(deviations)),
            2 => converter.$scale::<2>(from_fn(means), from_fn(deviations)),
            3 => converter.$scale::<3>(from_fn(means), from_fn(deviations)),
            4 => converter.$scale::<4>(from_fn(means), from_fn(deviations)),
            count => {
                return Err(invalid(format!(
                    "a picture has 1 to 4 channels, not {count}"
                )));
            }
        }
    }};
}

pub fn to_tensor(
    graph: &mut Graph,
    label: &str,
    image: Image,
    shortest_edge: Option<usize>,
    format: &TensorFormat,
) -> PyResult<Buffer<u8>> {
    let converter = configured!(ImageToTensor, normalise, format);
    let framing = match shortest_edge {
        Some(edge) => Framing::shortest_edge(edge, format.size),
        None => Framing::whole(format.size),
    };
    let pictures = Pictures::image(graph, label, image, framing).raise()?;
    with_float!(format, T => converter.apply::<T>(graph, label, pictures).map(|tensor| tensor.cast()))
}

pub fn to_image(
    graph: &mut Graph,
    label: &str,
    tensor: Buffer<u8>,
    image: Image,
    format: &TensorFormat,
) -> PyResult<()> {
    let converter = configured!(TensorToImage, denormalise, format);
    with_float!(format, T => converter.apply::<T>(graph, label, tensor.cast(), image))
}
