//! Draws, on a frame that is a row of eight cells, so that a result reads as a line of text.

use crosswire::{
    Buffer, ByValue, Draw, Element, Format, Gpu, Graph, Image, ImageDesc, Kernel, Output, Program,
    Result, Sampler, Shader, StepResult, Topology,
};

use super::patterns::Exchange;
use super::surfaces::texels;
use super::{Failures, placements, same};
use crate::common::{delay, refused};

on_both_paths!(
    cuda_writes_vertices_indices_and_indirect_arguments,
    counts_change_with_each_run,
    nearer_fragments_win,
    colours_blend_by_their_alpha,
    clockwise_triangles_are_culled,
    lines_and_points_are_drawn,
    a_fragment_shader_samples_an_image,
    one_draw_fills_several_attachments,
    cuda_reads_what_was_rendered,
);

type Color = [f32; 4];

const CLEAR: Color = [0.0; 4];
pub const RED: Color = [1.0, 0.0, 0.0, 1.0];
const GREEN: Color = [0.0, 1.0, 0.0, 1.0];

pub fn program(gpu: &Gpu, vertex: &str, fragment: &str) -> Result<Program> {
    let source = Shader::wgsl(include_str!("programs/draws.wgsl"));
    gpu.program(source.clone().entry(vertex), source.entry(fragment))
}

pub fn row(graph: &mut Graph, format: Format) -> Image {
    graph.image("row", ImageDesc::new(format, 8, 1))
}

pub fn constant<T: Element>(graph: &mut Graph, values: &[T]) -> Buffer<T> {
    let (buffer, values) = (graph.buffer("constant", values.len()), values.to_vec());
    graph.upload("constant", buffer, move |_, to| {
        to.copy_from_slice(&values);
        Ok(())
    });
    buffer
}

/// The corners of some cells, as a counter-clockwise strip.
fn corners(cells: std::ops::Range<u32>) -> [[f32; 2]; 4] {
    let [left, right] = [cells.start, cells.end].map(|edge| edge as f32 / 4.0 - 1.0);
    [[left, -1.0], [right, -1.0], [left, 1.0], [right, 1.0]]
}

pub fn cells(graph: &mut Graph, program: &Program, cells: std::ops::Range<u32>) -> Draw {
    let draw = Draw::new(program, 4).vertices(constant(graph, &corners(cells)));
    draw.topology(Topology::TriangleStrip)
}

/// Spells each cell as `r` for red, `g` for green or `.` for clear.
pub fn spelt(texels: &[[u8; 4]]) -> String {
    let letter = |texel: &[u8; 4]| match texel {
        [255, 0, 0, 255] => 'r',
        [0, 255, 0, 255] => 'g',
        [0, 0, 0, 0] => '.',
        _ => '?',
    };
    texels.iter().map(letter).collect()
}

pub fn render(mut graph: Graph, image: Image) -> Result<Vec<[u8; 4]>> {
    let result: Output<[u8; 4]> = texels(&mut graph, image);
    graph.compile()?.submit(())?.read(result)
}

/// The twin of `mesh.cu`, whose cells count from the right.
fn mesh(vertices: &mut [[f32; 2]], indices: &mut [u32], command: &mut [u32], count: u32) {
    for (cell, four) in (0..8).rev().zip(vertices.chunks_mut(4)) {
        four.copy_from_slice(&corners(cell..cell + 1));
    }
    for (i, index) in (0..).zip(indices) {
        *index = i / 6 * 4 + i % 3 + i % 6 / 3;
    }
    command.copy_from_slice(&[count * 6, 1, 0, 0, 0]);
}

fn cuda_writes_vertices_indices_and_indirect_arguments(gpu: &Gpu) -> Result<()> {
    let program = program(gpu, "placed", "painted")?;
    let kernel = gpu.kernel(Kernel::cuda_c(include_str!("programs/mesh.cu"), "mesh").twin(mesh))?;
    for (options, inlined) in placements(gpu) {
        let mut graph = gpu.graph();
        let (frame, count) = (row(&mut graph, Format::Rgba8Unorm), graph.size("cells", 8));
        let vertices = graph.buffer::<[f32; 2]>("vertices", 32);
        let (indices, command) = (
            graph.buffer::<u32>("indices", 48),
            graph.buffer("command", 5),
        );
        if !inlined {
            // A draw that fetched its command before the kernel ended would find these zeroes.
            graph.fill("no cells", command, 0);
            let slow = graph.cuda("slow", command.update(), |cuda, _| delay(cuda.stream()));
            slow.twin(|_, _| Ok(()));
        }
        let args = (vertices.write(), indices.write(), command.write(), count);
        // SAFETY: the kernel writes eight cells, and a command that draws at most eight.
        let draw = unsafe {
            graph.launch("mesh", &kernel, 8, args);
            Draw::indirect(&program, command)
        };
        let draw = draw.vertices(vertices).indices(indices).color(frame, CLEAR);
        graph.draw("draw", draw, (ByValue(RED), 0f32));
        let result = texels(&mut graph, frame);
        let pipeline = graph.compile_with(options)?;
        let counts = [3, 8, 0, 1, 5];
        for (cells, run) in counts
            .iter()
            .zip(pipeline.stream(counts.map(|n| count.set(n))))
        {
            let expected = format!("{:.>8}", "r".repeat(*cells as usize));
            assert_eq!(spelt(run?.view(result)?), expected);
        }
    }
    Ok(())
}

fn counts_change_with_each_run(gpu: &Gpu) -> Result<()> {
    let mut graph = gpu.graph();
    let frame = row(&mut graph, Format::Rgba8Unorm);
    let (count, instances) = (graph.param::<u32>("indices"), graph.size("instances", 3));
    let color = graph.param::<Color>("color");
    let draw = Draw::new(&program(gpu, "moved", "painted")?, count)
        .vertices(constant(&mut graph, &corners(0..1)))
        .instance_data(constant(&mut graph, &[6u32, 1, 3]))
        .indices(constant(&mut graph, &[0u16, 1, 2, 1, 3, 2]))
        .instances(instances);
    graph.draw("draw", draw.color(frame, CLEAR), (color, 0f32));
    let result = texels(&mut graph, frame);
    let pipeline = graph.compile()?;
    let run = |n, copies, paint| {
        let run = pipeline.submit((count.set(n), instances.set(copies), color.set(paint)))?;
        run.view(result).map(spelt)
    };
    assert_eq!(run(6, 3, RED)?, ".r.r..r.");
    assert_eq!(run(6, 1, GREEN)?, "......g.");
    assert_eq!(run(0, 3, RED)?, "........");
    refused(run(9, 1, RED), &["\"draw\"", "9 indices", "has 6"]);
    assert_eq!(run(6, 2, RED)?, ".r....r.");
    Ok(())
}

fn nearer_fragments_win(gpu: &Gpu) -> Result<()> {
    let program = program(gpu, "placed", "painted")?;
    for (format, expected) in [
        (Format::Depth32Float, 0.25f32.to_le_bytes()),
        (Format::Depth16Unorm, [0, 0x40, 0, 0x40]),
    ] {
        let mut graph = gpu.graph();
        let (frame, depth) = (row(&mut graph, Format::Rgba8Unorm), row(&mut graph, format));
        let near = cells(&mut graph, &program, 0..4).color(frame, CLEAR);
        graph.draw("near", near.depth(depth), (ByValue(RED), 0.25f32));
        let mask = cells(&mut graph, &program, 5..6).depth_over(depth);
        graph.draw("depth alone", mask, (ByValue(RED), 0.25f32));
        let far = cells(&mut graph, &program, 2..7).color_over(frame);
        graph.draw("far", far.depth_over(depth), (ByValue(GREEN), 0.5f32));
        let (colors, depths) = (texels(&mut graph, frame), texels::<u8>(&mut graph, depth));
        let pipeline = graph.compile()?;
        let run = pipeline.submit(())?;
        assert_eq!(spelt(run.view(colors)?), "rrrrg.g.");
        assert_eq!(run.view(depths)?[..4], expected);
    }
    Ok(())
}

fn colours_blend_by_their_alpha(gpu: &Gpu) -> Result<()> {
    let mut graph = gpu.graph();
    let frame = row(&mut graph, Format::Rgba32Float);
    let draw = cells(&mut graph, &program(gpu, "placed", "painted")?, 0..1);
    let quarter = ByValue([0f32, 1.0, 0.0, 0.25]);
    graph.draw("draw", draw.color(frame, RED).blend(), (quarter, 0f32));
    let result = texels::<Color>(&mut graph, frame);
    let found = graph.compile()?.submit(())?.read(result)?;
    assert_eq!(found[..2], [[0.75, 0.25, 0.0, 1.0], RED]);
    Ok(())
}

fn clockwise_triangles_are_culled(gpu: &Gpu) -> Result<()> {
    let (program, mut graph) = (program(gpu, "placed", "painted")?, gpu.graph());
    let frame = row(&mut graph, Format::Rgba8Unorm);
    let front = cells(&mut graph, &program, 0..2).cull();
    graph.draw("front", front.color(frame, CLEAR), (ByValue(RED), 0f32));
    let (start, end) = (8, 6);
    let back = cells(&mut graph, &program, start..end).cull();
    graph.draw("back", back.color_over(frame), (ByValue(GREEN), 0f32));
    assert_eq!(spelt(&render(graph, frame)?), "rr......");
    Ok(())
}

fn lines_and_points_are_drawn(gpu: &Gpu) -> Result<()> {
    for (topology, ends, expected) in [
        (Topology::Lines, [-0.75f32, 0.5], ".rrrrr.."),
        (Topology::Points, [-0.625, 0.375], ".r...r.."),
    ] {
        let mut graph = gpu.graph();
        let frame = row(&mut graph, Format::Rgba8Unorm);
        let draw = Draw::new(&program(gpu, "placed", "painted")?, 2)
            .vertices(constant(&mut graph, &[ends[0], 0.0, ends[1], 0.0]))
            .topology(topology);
        graph.draw("draw", draw.color(frame, CLEAR), (ByValue(RED), 0f32));
        assert_eq!(spelt(&render(graph, frame)?), expected);
    }
    Ok(())
}

fn a_fragment_shader_samples_an_image(gpu: &Gpu) -> Result<()> {
    let mut graph = gpu.graph();
    let frame = row(&mut graph, Format::Rgba8Unorm);
    let picture = graph.image("picture", ImageDesc::new(Format::Rgba32Float, 2, 1));
    let packed = constant(&mut graph, &[RED, GREEN]);
    graph.copy("unpack", packed, picture);
    let draw = cells(&mut graph, &program(gpu, "placed", "pictured")?, 0..7);
    let mirror = Sampler::NEAREST.wrap(crosswire::Wrap::Mirror);
    let args = (picture.read(), mirror, ByValue([1f32; 4]), 0f32);
    graph.draw("draw", draw.color(frame, CLEAR), args);
    assert_eq!(spelt(&render(graph, frame)?), "rrggggr.");
    Ok(())
}

fn one_draw_fills_several_attachments(gpu: &Gpu) -> Result<()> {
    let mut graph = gpu.graph();
    let frame = row(&mut graph, Format::Rgba8Unorm);
    let mips = graph.image("mips", ImageDesc::new(Format::R32Uint, 16, 2).levels(2));
    let draw = cells(&mut graph, &program(gpu, "placed", "numbered")?, 2..5);
    let draw = draw.color(frame, GREEN).color(mips.level(1), [99.0; 4]);
    graph.draw("draw", draw, (ByValue(RED), 0f32));
    let (colors, columns) = (
        texels(&mut graph, frame),
        texels::<u32>(&mut graph, mips.level(1)),
    );
    let pipeline = graph.compile()?;
    let run = pipeline.submit(())?;
    assert_eq!(spelt(run.view(colors)?), "ggrrrggg");
    assert_eq!(run.view(columns)?, [99, 99, 2, 3, 4, 99, 99, 99]);
    Ok(())
}

/// A driver may keep cleared and rendered tiles compressed, where a copy would not leave them so.
fn cuda_reads_what_was_rendered(gpu: &Gpu) -> Result<()> {
    let (program, exchange) = (program(gpu, "placed", "painted")?, Exchange::new(gpu)?);
    let trial = |format: Format, options, [cleared, painted]: [&[u8]; 2]| -> StepResult {
        let mut graph = gpu.graph();
        let frame = graph.image("frame", ImageDesc::new(format, 1920, 1080));
        let zeroes = graph.buffer::<u8>("zeroes", frame.bytes());
        graph.fill("zero", zeroes, 0);
        let draw = cells(&mut graph, &program, 0..4).color(frame, GREEN);
        graph.draw("draw", draw, (ByValue(RED), 0f32));
        let read = exchange.declare(&mut graph, frame, zeroes);
        let (read, left) = (graph.output(read), texels::<u8>(&mut graph, frame));
        let pipeline = graph.compile_with(options)?;
        let run = pipeline.submit(())?;
        let expected = [painted.repeat(960), cleared.repeat(960)]
            .concat()
            .repeat(1080);
        same("what CUDA read", run.view(read)?, &expected)?;
        same(
            "what Vulkan read",
            run.view(left)?,
            &vec![0; expected.len()],
        )
    };
    let mut failures = Failures::default();
    let halves: [&[u8]; 2] = [
        &[0, 0, 0, 0x3c, 0, 0, 0, 0x3c],
        &[0, 0x3c, 0, 0, 0, 0, 0, 0x3c],
    ];
    for (options, inlined) in placements(gpu) {
        for (format, texels) in [
            (Format::Rgba16Float, halves),
            (Format::Rgba8Unorm, [&[0, 255, 0, 255], &[255, 0, 0, 255]]),
            (Format::Bgra8Srgb, [&[0, 255, 0, 255], &[0, 0, 255, 255]]),
        ] {
            let case = format!("{format:?}, inlined: {inlined}");
            failures.note(case, trial(format, options.clone(), texels));
        }
    }
    failures.assert_none();
    Ok(())
}
