//! `onnx_frame`: a shader's 1080p frame, resized, through ResNet-50 in f16, to logits on the host.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use crosswire::{Gpu, Options, Shader, f16};
use crosswire_layers::Float;
use crosswire_onnx::{Model, Tensor};

use crate::baselines::Classify;
use crate::programs::classify::{
    PAIRS, PIXELS, RESNET_50, SHAPE, SHRINK, STATE, TENSOR, WAVES, write_resnet,
};
use crate::raw::Raw;
use crate::{Bench, Ratio, median_of, timed};

const REPEATS: usize = 25;

/// How far logits may be from those of the CPU, as a part of how far apart the two frames' are.
const TOLERANCE: f32 = 0.02;

pub fn compare(bench: &Bench) -> Result<Ratio> {
    // A `Gpu` that can inline would keep some of cuDNN's kernels from both sides.
    let gpu = Gpu::builder().without_inlining().open()?;
    let (raw, folder) = (Raw::open()?, tempfile::tempdir()?);
    let model = write_resnet(folder.path(), RESNET_50)?;
    let expected = on_the_cpu(&model)?;
    let mut by_hand = Classify::new(&raw, &model)?;
    let mut ours = checked(&expected, ours(&gpu, &model)?);
    let mut baseline = checked(&expected, || by_hand.run());
    bench.compare(
        || median_of(REPEATS, &mut ours),
        || median_of(REPEATS, &mut baseline),
    )
}

fn ours(gpu: &Gpu, model: &Path) -> Result<impl FnMut() -> Result<Vec<f16>> + use<>> {
    let (waves, shrink) = (
        gpu.shader(Shader::wgsl(WAVES))?,
        gpu.shader(Shader::wgsl(SHRINK))?,
    );
    let mut graph = gpu.graph();
    let state = graph.import(&gpu.persistent::<u32>("state", STATE)?);
    graph.dispatch("waves", &waves, PIXELS, state.update());
    graph.dispatch("shrink", &shrink, PAIRS, state.update());
    let picture = Tensor::from_buffer(state.slice(..TENSOR).cast::<f16>(), &SHAPE)?;
    let outputs = Model::open(gpu, model)?.apply(&mut graph, "resnet", picture)?;
    let logits = graph.output(outputs.only::<f16>()?.buffer());

    let pipeline = graph.compile_with(Options::default().translate(true))?;
    let (plan, why_not) = (pipeline.plan(), outputs.why_not_captured());
    ensure!(
        gpu.is_software() || (plan.crossings() == 0 && why_not.is_none()),
        "the run is not one CUDA graph: {why_not:?}\n{plan}"
    );
    Ok(move || Ok(pipeline.submit(())?.read(logits)?))
}

/// The two frames' logits from Vulkan's shaders and ONNX Runtime's CPU provider.
fn on_the_cpu(model: &Path) -> Result<[Vec<f32>; 2]> {
    let mut run = ours(&Gpu::software()?, model)?;
    Ok([f16::widened(&run()?), f16::widened(&run()?)])
}

fn distance(a: &[f32], b: &[f32]) -> f32 {
    let squares = a.iter().zip(b).map(|(a, b)| (a - b) * (a - b));
    squares.sum::<f32>().sqrt()
}

/// Times each `run`, which has to give the two frames' logits in turn.
fn checked(
    expected: &[Vec<f32>; 2],
    mut run: impl FnMut() -> Result<Vec<f16>>,
) -> impl FnMut() -> Result<Duration> {
    let (apart, mut frame) = (distance(&expected[0], &expected[1]), 1);
    move || {
        frame = 1 - frame;
        let (time, logits) = timed(&mut run)?;
        let error = distance(&f16::widened(&logits), &expected[frame]) / apart;
        ensure!(error < TOLERANCE, "the logits are off by {error}");
        Ok(time)
    }
}

#[test]
fn a_short_resnet_tells_the_frames_apart_in_software() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let model = write_resnet(folder.path(), &[1, 1])?;
    let (expected, mut run) = (on_the_cpu(&model)?, ours(&Gpu::software()?, &model)?);
    median_of(3, checked(&expected, &mut run))?;
    // The fourth run paints the second frame, which is not the one that a new check expects.
    assert!(checked(&expected, run)().is_err());
    Ok(())
}
