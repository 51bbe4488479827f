//! `frame_denoise`: a draw, three convolutions and a shader, from a frame's submission to its result.

use anyhow::{Result, ensure};
use crosswire::{Draw, Format, Gpu, ImageDesc, Shader};
use crosswire_layers::nn::Conv2d;
use crosswire_layers::{Activation, Filter, Framing, ImageToTensor, Layout, Pictures};

use crate::baselines::Denoiser;
use crate::programs::BLOCK;
use crate::programs::denoise::{EXTENT, SPECKLES, VERTICES, checker, network, weigh};
use crate::raw::Raw;
use crate::{Bench, Ratio, median_of, timed};

/// Frames in a turn.
const REPEATS: usize = 15;

pub fn compare(bench: &Bench) -> Result<Ratio> {
    let raw = Raw::open()?;
    // Tuned first, since a `Gpu` that can inline would keep some of cuDNN's kernels from it.
    let mut by_hand = Denoiser::new(&raw)?;
    let gpu = Gpu::open()?;
    let turn = |frame: &mut dyn FnMut() -> Result<Vec<i32>>,
                check: &mut dyn FnMut(&[i32]) -> Result<()>| {
        median_of(REPEATS, || {
            let (time, sums) = timed(&mut *frame)?;
            check(&sums).map(|()| time)
        })
    };
    let (mut ours, mut check_ours, mut check_baseline) =
        (ours(&gpu, EXTENT)?, checker(EXTENT), checker(EXTENT));
    bench.compare(
        || turn(&mut ours, &mut check_ours),
        || turn(&mut || by_hand.frame(), &mut check_baseline),
    )
}

fn ours(gpu: &Gpu, [width, height]: [u32; 2]) -> Result<impl FnMut() -> Result<Vec<i32>> + use<>> {
    let scene = gpu.program(Shader::wgsl(SPECKLES), Shader::wgsl(SPECKLES))?;
    let weigh = gpu.shader(Shader::wgsl(weigh(width, 3)))?;

    let mut graph = gpu.graph();
    let frame = graph.image("frame", ImageDesc::new(Format::Rgba8Unorm, width, height));
    let vertices = graph.size("vertices", VERTICES[1] as usize);
    graph.draw(
        "scene",
        Draw::new(&scene, vertices).color(frame, [0.0; 4]),
        (),
    );
    let size = [width as usize, height as usize];
    let pictures = Pictures::image(&mut graph, "frame", frame, Framing::whole(size))?;
    let to_tensor = ImageToTensor::new(size)
        .filter(Filter::Nearest)
        .layout(Layout::Nhwc);
    let mut x = to_tensor.tensor(&mut graph, "input", pictures)?;
    for (index, layer) in network().iter().enumerate() {
        let ([inputs, outputs], bias) = (layer.channels, layer.bias.as_deref());
        let shape = [outputs, inputs, 3, 3];
        let plain = Conv2d::new(gpu, &format!("layer {index}"), shape, &layer.weight, bias)?
            .padding([1, 1]);
        let layer = if bias.is_some() {
            plain.then(Activation::Relu)
        } else {
            plain
        };
        x = layer.apply(&mut graph, x)?;
    }
    let sums = graph.buffer::<i32>("sums", height as usize);
    graph.dispatch(
        "weigh",
        &weigh,
        height * BLOCK,
        (sums.write(), x.buffer().cast::<u32>().read()),
    );
    let result = graph.output(sums);
    let pipeline = graph.compile()?;
    let plan = pipeline.plan();
    ensure!(
        gpu.is_software() || plan.crossings() == 0,
        "the frame crosses to CUDA:\n{plan}"
    );

    let mut frames = 0;
    Ok(move || {
        let count = VERTICES[frames % 2];
        frames += 1;
        Ok(pipeline.submit(vertices.set(count))?.read(result)?)
    })
}

#[test]
fn the_graph_is_right_in_software_and_a_stale_frame_is_not() -> Result<()> {
    let (mut frame, mut check) = (ours(&Gpu::software()?, [120, 80])?, checker([120, 80]));
    check(&frame()?)?;
    let second = frame()?;
    check(&second)?;
    ensure!(check(&second).is_err());
    Ok(())
}
