//! A video filter whose resolution changes. An image's size is part of its graph, so each
//! resolution gets a pipeline. The shader is compiled once.

use crosswire::{CompiledShader, Format, Gpu, ImageDesc, Input, Output, Pipeline, Result, Shader};

/// The filter at one resolution.
struct Filter {
    size: (u32, u32),
    pipeline: Pipeline,
    frame: Input<Vec<u8>>,
    result: Output<u8>,
}

impl Filter {
    fn new(gpu: &Gpu, invert: &CompiledShader, size: (u32, u32)) -> Result<Self> {
        let mut graph = gpu.graph();
        let frame = graph.input::<Vec<u8>>("frame");
        let desc = ImageDesc::new(Format::Rgba8Unorm, size.0, size.1);
        let (before, after) = (graph.image("before", desc), graph.image("after", desc));
        let packed = graph.buffer::<u8>("packed", before.bytes());
        graph.upload("load", packed, move |context, packed| {
            packed.copy_from_slice(context.input(frame)?);
            Ok(())
        });
        graph.copy("unpack", packed, before);
        graph.dispatch("invert", invert, size, (before.read(), after.write()));
        graph.copy("pack", after, packed);
        let result = graph.output(packed);
        let pipeline = graph.compile()?;
        Ok(Self {
            size,
            pipeline,
            frame,
            result,
        })
    }
}

fn main() -> Result<()> {
    let gpu = crosswire_examples::open_gpu()?;
    let invert = gpu.shader(Shader::wgsl(include_str!("invert.wgsl")))?;

    let sizes = [(64, 36), (64, 36), (161, 91), (161, 91), (32, 18)];
    let mut filter = Filter::new(&gpu, &invert, sizes[0])?;
    let mut in_flight = Vec::new();
    for size in sizes {
        if size != filter.size {
            // Dropping the old pipeline waits for its runs, which keep their results.
            filter = Filter::new(&gpu, &invert, size)?;
        }
        let frame: Vec<u8> = (0..4 * size.0 * size.1).map(|i| (i % 251) as u8).collect();
        let expected: Vec<u8> = frame.iter().map(|value| 255 - value).collect();
        let run = filter.pipeline.submit(filter.frame.set(frame))?;
        in_flight.push((run, filter.result, expected));
    }
    for (run, result, expected) in in_flight {
        assert!(run.read(result)? == expected);
    }
    println!("Filtered frames of {sizes:?}.");
    Ok(())
}
