//! A handle from another graph or `Gpu` is refused wherever it can be given.

use crosswire::{ByValue, Format, Result};

use crate::common::*;
use crate::images::draws::{RED, cells, program, row};
use crate::images::surfaces::{texels, words};

#[test]
fn steps_refuse_another_graphs_handles() -> Result<()> {
    let (gpu, parts) = (software(), &["another graph"]);
    let (programs, mut other) = (Programs::new(&gpu)?, gpu.graph());
    let (y, image) = (other.buffer::<u32>("y", 128), other.image("image", words()));
    let (gate, count) = (other.gate("gate"), other.size("count", 4));
    let ramp = &programs.ramp_shader;
    refuses_with_x(&gpu, parts, |graph, x| graph.copy("c", y, x).id());
    refuses_with_x(&gpu, parts, |graph, _| graph.output(y));
    refuses_with_x(&gpu, parts, |graph, _| texels::<u32>(graph, image));
    refuses_with_x(&gpu, parts, |graph, x| {
        graph.fill("f", x, 0).after(gate).id()
    });
    refuses_with_x(&gpu, parts, |graph, x| {
        graph
            .dispatch("size", ramp, count, (x.write(), 0u32, 0u32))
            .id()
    });
    refuses_with_x(&gpu, parts, |graph, x| {
        graph
            .dispatch("value", ramp, 1, (x.write(), count, 0u32))
            .id()
    });
    refuses_with_x(&gpu, &["this graph's `buffer`"], |graph, _| graph.keep(y));

    let placed = program(&gpu, "placed", "painted")?;
    let their_row = row(&mut other, Format::R8Unorm);
    for mistake in 0..3 {
        refuses(&gpu, parts, |graph| {
            let (draw, our_row) = (cells(graph, &placed, 0..1), row(graph, Format::R8Unorm));
            let draw = match mistake {
                0 => draw.color(their_row, RED),
                1 => draw.color(our_row, RED).indices(y),
                _ => draw.color(our_row, RED).instances(count),
            };
            graph.draw("draw", draw, (ByValue(RED), 0f32));
        });
    }
    Ok(())
}

/// The two graphs are alike, so that each handle's index would suit either.
#[test]
fn runs_refuse_another_graphs_handles() -> Result<()> {
    let (gpu, parts) = (software(), &["another graph"]);
    let declare = || {
        let mut graph = gpu.graph();
        let (gate, text) = (graph.gate("gate"), graph.input::<String>("text"));
        let x = graph.buffer::<u32>("x", 4);
        graph.fill("clear", x, 0);
        let (output, kept) = (graph.output(x), graph.keep(x));
        (graph, (gate, text, output, kept))
    };
    let (_, (gate, text, output, kept)) = declare();
    let (mut graph, (our_gate, our_text, ..)) = declare();
    graph.host("read", (), move |context, ()| Ok(_ = context.input(text)?));
    let pipeline = graph.compile()?;

    refused(pipeline.submit(text.set(String::new())), parts);
    let run = pipeline.submit(our_text.set(String::new()))?;
    refused(run.read(output), parts);
    refused(run.device_ptr(kept), parts);
    refused(run.open(gate), parts);
    run.open(our_gate)?;
    assert_eq!(refused(run.wait(), parts).step(), Some("read"));
    Ok(())
}

#[test]
fn another_gpus_code_and_memory_are_refused() -> Result<()> {
    let (gpu, other, parts) = (software(), software(), &["another `Gpu`"]);
    let (programs, placed) = (
        Programs::new(&other)?,
        program(&other, "placed", "painted")?,
    );
    refuses_with_x(&gpu, parts, |graph, x| programs.stir_in_shader(graph, x, 1));
    refuses_with_x(&gpu, parts, |graph, x| {
        programs.stir_in_kernel(graph, x, 1).id()
    });
    refuses(&gpu, parts, |graph| {
        let draw = cells(graph, &placed, 0..1).color(row(graph, Format::R8Unorm), RED);
        graph.draw("draw", draw, (ByValue(RED), 0f32));
    });

    let (buffer, image) = (
        other.persistent::<u32>("theirs", 4)?,
        other.persistent_image("theirs", words())?,
    );
    let pinned = other.pinned::<u32>(128)?.freeze();
    refuses_with_x(&gpu, parts, |graph, x| {
        graph.upload_pinned("u", x, pinned).id()
    });
    let parts = &["\"theirs\" was made on another `Gpu`"];
    refuses(&gpu, parts, |graph| graph.import(&buffer));
    refuses(&gpu, parts, |graph| graph.import_image(&image));
    let mut graph = gpu.graph();
    let (_, slot) = graph.argument::<u32>("x", 4);
    refused(graph.compile()?.submit(slot.set(&buffer)), parts);
    Ok(())
}
