//! Draws each picture's patch features over it, and gathers the results on one sheet.

use std::path::Path;

use anyhow::{Context, Result};
use crosswire::{Buffer, Graph, Shader, f16};
use crosswire_layers::{Dinov2, Filter, ImageToTensor, Layout, Pictures};
use image::{RgbaImage, imageops};

use crate::outputs::PNG_MARK;

/// The most pictures on a sheet.
pub const MAX_PICTURES: usize = 100;
/// Pixels along a tile's longer side.
const TILE_SIDE: usize = 448;
/// The workgroup size in heat.wgsl.
const HEAT_THREADS: usize = 128;

/// The size of one picture's heat map, for a model that sees pictures of `crop`.
pub fn tile_size(crop: [usize; 2]) -> [usize; 2] {
    crop.map(|side| (side * TILE_SIDE).div_ceil(crop[0].max(crop[1])))
}

/// Adds the Vulkan passes, and returns one tile of RGBA8 pixels a picture.
pub fn draw(
    graph: &mut Graph,
    model: &Dinov2<f16>,
    pictures: Pictures,
    tokens: Buffer<f16>,
    tile: [usize; 2],
) -> Result<Buffer<u32>> {
    let (count, [across, down], [width, height]) = (pictures.count(), model.grid(), tile);
    let backdrop = ImageToTensor::new(tile)
        .filter(Filter::Bicubic)
        .layout(Layout::Nhwc);
    let backdrop = backdrop.apply::<f32>(graph, "backdrop", pictures)?;

    let shader = graph
        .gpu()
        .shader(Shader::wgsl(include_str!("heat.wgsl")))?;
    let heat = graph.buffer::<f32>("heat", count * across * down);
    let shape = (
        model.tokens() as u32,
        (across * down) as u32,
        (model.width() / 2) as u32,
    );
    graph.dispatch(
        "heat",
        &shader,
        (HEAT_THREADS, count),
        (tokens.cast::<u32>().read(), heat.write(), shape),
    );

    let shader = graph
        .gpu()
        .shader(Shader::wgsl(include_str!("overlay.wgsl")))?;
    let tiles = graph.buffer::<u32>("heat map", count * width * height);
    let sizes = (width as u32, height as u32, across as u32, down as u32);
    graph.dispatch(
        "overlay",
        &shader,
        (width, height, count),
        (backdrop.read(), heat.read(), tiles.write(), sizes),
    );
    Ok(tiles)
}

/// Writes the tiles as one PNG, in reading order on a grid that is nearly square.
pub fn save(path: &Path, tiles: &[Vec<u32>], tile: [usize; 2]) -> Result<()> {
    let [width, height] = tile.map(|side| side as u32);
    let across = (tiles.len() as f64).sqrt().ceil() as u32;
    let mut sheet = RgbaImage::new(
        across * width,
        (tiles.len() as u32).div_ceil(across) * height,
    );
    for (index, pixels) in (0..).zip(tiles) {
        let bytes = crosswire::bytemuck::cast_slice(pixels).to_vec();
        let tile =
            RgbaImage::from_raw(width, height, bytes).context("a tile has the wrong size")?;
        imageops::replace(
            &mut sheet,
            &tile,
            (index % across * width).into(),
            (index / across * height).into(),
        );
    }
    write_png(path, &sheet).with_context(|| format!("could not write {}", path.display()))
}

fn write_png(path: &Path, sheet: &RgbaImage) -> Result<()> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, sheet.width(), sheet.height());
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(png::Compression::Fast);
    let [keyword, text] = PNG_MARK.map(String::from);
    encoder.add_text_chunk(keyword, text)?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(sheet)?;
    writer.finish()?;
    Ok(std::fs::write(path, bytes)?)
}
