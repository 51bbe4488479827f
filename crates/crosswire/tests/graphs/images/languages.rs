//! Shaders in SPIR-V and GLSL.

use crosswire::{ErrorKind, Gpu, Result, Shader};

use crate::common::{refused, software, stirred};

on_both_paths!(spirv_is_reflected_and_runs);

/// The shaders of `common.rs`, in one module of the oldest SPIR-V.
fn spirv() -> Vec<u32> {
    let module = naga::front::wgsl::parse_str(include_str!("../programs/step.wgsl")).unwrap();
    let mut validator =
        naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all());
    let info = validator.validate(&module).unwrap();
    naga::back::spv::write_vec(&module, &info, &Default::default(), None).unwrap()
}

fn spirv_is_reflected_and_runs(gpu: &Gpu) -> Result<()> {
    // SAFETY: naga wrote the module, and whole workgroups cover the buffer exactly.
    let module = unsafe { Shader::spirv(spirv()) };
    refused(gpu.shader(module.clone()), &["`ramp`", "`stir`", "`entry`"]);
    let ramp = gpu.shader(module.clone().entry("ramp"))?;
    let stir = gpu.shader(module.entry("stir"))?;
    assert_eq!(ramp.workgroup_size(), [64, 1, 1]);

    let mut graph = gpu.graph();
    let x = graph.buffer::<u32>("x", 128);
    graph.dispatch("ramp", &ramp, 128, (x.write(), 5u32, 0u32));
    graph.dispatch("stir", &stir, 128, (x.update(), 6u32, 1u32));
    let result = graph.output(x);
    assert_eq!(
        graph.compile()?.submit(())?.read(result)?,
        stirred(128, 5, [6])
    );

    let mut graph = gpu.graph();
    let x = graph.buffer::<u32>("x", 128);
    graph.dispatch("ramp", &ramp, 128, (x.read(), 5u32, 0u32));
    refused(graph.compile(), &["the shader writes it"]);
    Ok(())
}

#[test]
fn words_that_are_not_spirv_are_refused() {
    let (gpu, whole) = (software(), spirv());
    for words in [
        &[][..],
        &[1, 2, 3, 4, 5, 6],
        &whole[..5],
        &whole[..whole.len() - 1],
    ] {
        // SAFETY: none of these is a whole module, so none reaches the driver.
        let error = refused(gpu.shader(unsafe { Shader::spirv(words) }), &[]);
        assert_eq!(error.kind(), ErrorKind::Compile, "{error}");
    }
}

#[cfg(feature = "glsl")]
mod glsl {
    use crosswire::{ByValue, Format, ImageDesc, Sampler};

    use super::super::draws::{RED, cells, render, row, spelt};
    use super::super::surfaces::{Steps, TEXELS, Work, texels, words};
    use super::*;

    on_both_paths!(
        an_image_is_written_through_a_function,
        samplers_and_atomics_work,
        stages_split_their_constants_and_y_points_down
    );

    fn glsl(source: &str) -> Shader {
        // SAFETY: each shader here stays within its image's size, which its buffer has too.
        unsafe { Shader::glsl(source) }
    }

    fn samplers_and_atomics_work(gpu: &Gpu) -> Result<()> {
        let shader = gpu.shader(glsl(include_str!("programs/stir.comp")))?;
        let mut graph = gpu.graph();
        let image = graph.image("image", words());
        let (result, count) = (
            graph.buffer::<u32>("result", TEXELS),
            graph.buffer::<u32>("count", 1),
        );
        Steps::new(gpu)?.kernel(&mut graph, Work::Ramp, image, 1u32);
        graph.fill("zero", count, 0);
        let args = (
            image.sampled(Sampler::NEAREST),
            result.write(),
            count.update(),
            2u32,
        );
        graph.dispatch("stir", &shader, image.size(), args);
        let (result, count) = (graph.output(result), graph.output(count));
        let pipeline = graph.compile()?;
        let run = pipeline.submit(())?;
        assert_eq!(run.view(result)?, stirred(TEXELS, 1, [2]));
        assert_eq!(run.view(count)?, [TEXELS as u32]);
        Ok(())
    }

    fn an_image_is_written_through_a_function(gpu: &Gpu) -> Result<()> {
        let shader = gpu.shader(glsl(include_str!("programs/helper.comp")))?;
        let paint = |declared_written: bool| {
            let mut graph = gpu.graph();
            let image = row(&mut graph, Format::R32Uint);
            match declared_written {
                true => graph.dispatch("paint", &shader, 8, image.write()),
                false => graph.dispatch("paint", &shader, 8, image.read()),
            };
            let result = texels::<u32>(&mut graph, image);
            graph.compile()?.submit(())?.read(result)
        };
        assert_eq!(paint(true)?, Vec::from_iter(10..18));
        refused(paint(false), &["the shader writes it"]);
        Ok(())
    }

    fn stages_split_their_constants_and_y_points_down(gpu: &Gpu) -> Result<()> {
        let vertex = glsl(include_str!("programs/half.vert"));
        let program = gpu.program(vertex, glsl(include_str!("programs/paint.frag")))?;
        let mut graph = gpu.graph();
        let frame = graph.image("frame", ImageDesc::new(Format::Rgba8Unorm, 8, 2));
        let draw = cells(&mut graph, &program, 1..3).color(frame, [0.0; 4]);
        graph.draw("draw", draw, (-0.5f32, ByValue(RED)));
        assert_eq!(spelt(&render(graph, frame)?), ".rr.............");
        Ok(())
    }

    #[test]
    fn an_error_quotes_its_line() {
        let broken = glsl("#version 450\nvoid main() { missing(); }");
        refused(
            software().shader(broken),
            &["2 | void main() { missing(); }"],
        );
    }
}
