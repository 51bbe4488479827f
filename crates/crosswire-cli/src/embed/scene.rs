//! The picture that `embed` uses when it is given none.

use anyhow::Result;
use crosswire::{Draw, Format, Graph, ImageDesc, Shader};
use crosswire_layers::{Framing, Pictures};

const SOURCE: &str = include_str!("scene.wgsl");
const SIDE: u32 = 768;
/// Three balls of `SECTORS` by `BANDS` quads, and the floor.
const VERTICES: usize = 6 * (3 * 48 * 24 + 1);
const SKY: [f32; 4] = [0.65, 0.8, 0.95, 1.0];

/// Adds the draw that rasterises the scene.
pub fn render(graph: &mut Graph, framing: Framing) -> Result<Pictures> {
    let program = graph
        .gpu()
        .program(Shader::wgsl(SOURCE), Shader::wgsl(SOURCE))?;
    let colour = graph.image("scene", ImageDesc::new(Format::Rgba8Unorm, SIDE, SIDE));
    let depth = graph.image(
        "scene depth",
        ImageDesc::new(Format::Depth32Float, SIDE, SIDE),
    );
    graph.draw(
        "draw the scene",
        Draw::new(&program, VERTICES)
            .color(colour, SKY)
            .depth(depth),
        (),
    );
    Ok(Pictures::image(graph, "scene", colour, framing)?)
}
