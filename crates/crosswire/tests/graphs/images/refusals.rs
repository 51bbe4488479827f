//! Images and draws that cannot work are refused when the graph compiles, with the remedy.

use crosswire::{ByValue, Draw, Format, Gpu, Graph, ImageDesc, Result, Sampler, Shader};

use super::draws::{RED, cells, constant, program, row};
use super::surfaces::{Steps, Work, texels, words};
use crate::common::{refused, refuses, software};

on_both_paths!(cuda_is_refused_what_it_cannot_map);

fn cuda_is_refused_what_it_cannot_map(gpu: &Gpu) -> Result<()> {
    let steps = Steps::new(gpu)?;
    let depth = ImageDesc::new(Format::Depth32Float, 4, 4);
    refuses(gpu, &["\"z\"", "depth format", "R32Float"], |graph| {
        let image = graph.image("z", depth);
        steps.kernel(graph, Work::Ramp, image, 0u32);
    });
    let kept = gpu.persistent_image("kept z", depth)?;
    refuses(gpu, &["\"kept z\"", "depth format"], |graph| {
        let image = graph.import_image(&kept);
        steps.kernel(graph, Work::Stir, image, 0u32);
    });
    refuses(gpu, &["\"sky\"", "cube map", "plain layers"], |graph| {
        let image = graph.image("sky", ImageDesc::new(Format::R32Uint, 4, 4).cube());
        steps.kernel(graph, Work::Ramp, image, 0u32);
    });
    refuses(gpu, &["one mip level", "`level`"], |graph| {
        let image = graph.image("mips", words().levels(2));
        steps.kernel(graph, Work::Ramp, image, 0u32);
    });
    for (level, sampler, why) in [
        (Some(1), Sampler::NEAREST, "sample the whole image"),
        (None, Sampler::LINEAR, "cannot be interpolated"),
    ] {
        refuses(gpu, &["\"mips\"", why], |graph| {
            let image = graph.image("mips", words().levels(2));
            let image = level.map_or(image, |level| image.level(level));
            let step = graph.cuda("sample", image.sampled(sampler), |_, _| Ok(()));
            step.twin(|_, _| Ok(()));
        });
    }
    Ok(())
}

#[test]
fn an_image_must_suit_its_step() -> Result<()> {
    let gpu = software();
    let steps = Steps::new(&gpu)?;
    for (desc, level, why) in [
        (ImageDesc::new(Format::R32Float, 4, 4), None, "R32_UINT"),
        (words().layers(2), None, "Dim2dArray"),
        (words().levels(2), None, "one mip level"),
        (words().levels(2), Some(2), "not among its 2 levels"),
        (words(), Some(u32::MAX), "not among its 1 levels"),
    ] {
        refuses(&gpu, &["\"shader\"", "\"odd\"", why], |graph| {
            let image = graph.image("odd", desc);
            let image = level.map_or(image, |level| image.level(level));
            steps.shader(graph, Work::Ramp, image, 0);
        });
    }
    refuses(&gpu, &["\"pack\"", "\"mips\""], |graph| {
        let image = graph.image("mips", words().levels(2));
        steps.shader(graph, Work::Ramp, image.level(0), 0);
        texels::<u32>(graph, image);
    });
    refuses(&gpu, &["host step", "`copy`"], |graph| {
        let image = graph.image("image", words());
        graph.host("paint", image.write(), |_, _| Ok(()));
    });
    refuses(&gpu, &["differ in format"], |graph| {
        let (from, to) = (row(graph, Format::R32Uint), row(graph, Format::R32Float));
        graph.copy("copy", from, to);
    });
    Ok(())
}

#[test]
fn a_draw_must_suit_its_shaders() -> Result<()> {
    type Mistake = fn(&mut Graph, Draw) -> Draw;
    let gpu = software();
    let mistakes: [(&str, Mistake); 9] = [
        ("nothing to render to", |_, draw| draw),
        ("COLOR_ATTACHMENT", |graph, draw| {
            draw.color(row(graph, Format::Depth32Float), RED)
        }),
        ("DEPTH_STENCIL_ATTACHMENT", |graph, draw| {
            draw.depth(row(graph, Format::R32Float))
        }),
        ("Uint", |graph, draw| {
            draw.color(row(graph, Format::R32Uint), RED)
        }),
        ("single level", |graph, draw| {
            draw.color(graph.image("mips", words().levels(2)), RED)
        }),
        ("first attachment is 8x1", |graph, draw| {
            let draw = draw.color(row(graph, Format::R8Unorm), RED);
            draw.depth(graph.image("z", ImageDesc::new(Format::Depth32Float, 9, 1)))
        }),
        ("u16 or u32", |graph, draw| {
            let draw = draw.color(row(graph, Format::R8Unorm), RED);
            draw.indices(constant(graph, &[0f32; 4]))
        }),
        ("4 indices", |graph, draw| {
            let draw = draw.color(row(graph, Format::R8Unorm), RED);
            draw.indices(constant(graph, &[0u32; 3]))
        }),
        ("vertex buffer 2 feeds no input", |graph, draw| {
            let draw = draw.color(row(graph, Format::R8Unorm), RED);
            draw.instance_data(constant(graph, &[0u32]))
        }),
    ];
    let placed = program(&gpu, "placed", "painted")?;
    for (why, mistake) in mistakes {
        refuses(&gpu, &["\"draw\"", why], |graph| {
            let draw = cells(graph, &placed, 0..1);
            let draw = mistake(graph, draw);
            graph.draw("draw", draw, (ByValue(RED), 0f32));
        });
    }

    let moved = program(&gpu, "moved", "painted")?;
    let vertices: [(&str, Mistake); 3] = [
        ("no vertex buffer", |_, draw| draw),
        ("multiple of 4", |graph, draw| {
            draw.vertices(constant(graph, &[[0u8; 14]]))
        }),
        // Plain numbers do not say where a vertex ends, unless they come last.
        ("vertex buffer 1 feeds no input", |graph, draw| {
            let draw = draw.vertices(constant(graph, &[0f32; 8]));
            draw.instance_data(constant(graph, &[0u32]))
        }),
    ];
    for (why, mistake) in vertices {
        refuses(&gpu, &["\"draw\"", why], |graph| {
            let draw = Draw::new(&moved, 4).color(row(graph, Format::R8Unorm), RED);
            let draw = mistake(graph, draw);
            graph.draw("draw", draw, (ByValue(RED), 0f32));
        });
    }
    let compute = Shader::wgsl(include_str!("programs/surfaces.wgsl"));
    refused(
        gpu.program(compute.clone(), compute),
        &["no vertex entry point"],
    );
    Ok(())
}
