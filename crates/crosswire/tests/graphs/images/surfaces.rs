//! Images that shaders, kernels and closures take turns with, within a run and across runs.

use crosswire::{
    CompiledKernel, CompiledShader, Format, Gpu, Graph, HostImageMut, Image, ImageDesc, Kernel,
    Output, Result, Shader,
};

use super::placements;
use crate::common::{ramp, stir, stirred};

on_both_paths!(
    what_cuda_writes_first_survives,
    shaders_and_kernels_take_turns,
    a_persistent_image_keeps_its_texels_across_pipelines,
    a_vulkan_closure_records_its_own_commands,
    levels_pass_between_the_apis_one_by_one,
);

pub const SURFACES: &str = include_str!("programs/surfaces.cu");
pub const TEXELS: usize = 70 * 33;

/// An image of [`TEXELS`] words.
pub fn words() -> ImageDesc {
    ImageDesc::new(Format::R32Uint, 70, 33)
}

/// `ramp` and `stir`, for images of words.
pub struct Steps {
    pub shaders: [CompiledShader; 2],
    pub kernels: Vec<CompiledKernel>,
}

/// An index into both lists of [`Steps`].
#[derive(Clone, Copy)]
pub enum Work {
    Ramp,
    Stir,
}

impl Steps {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let shader =
            |entry| gpu.shader(Shader::wgsl(include_str!("programs/surfaces.wgsl")).entry(entry));
        let kernel = |entry, work: fn(&mut [u32], u32)| {
            let twin = move |mut image: HostImageMut, value: u32, _: u32, _: u32| {
                work(image.texels(), value);
            };
            Kernel::cuda_c(SURFACES, entry).twin(twin)
        };
        Ok(Self {
            shaders: [shader("ramp")?, shader("stir")?],
            kernels: gpu.kernels([kernel("ramp", ramp), kernel("stir", stir)])?,
        })
    }

    pub fn shader(&self, graph: &mut Graph, work: Work, image: Image, value: u32) {
        let (shader, args) = (&self.shaders[work as usize], (work.on(image), value));
        graph.dispatch("shader", shader, image.size(), args);
    }

    pub fn kernel(&self, graph: &mut Graph, work: Work, image: Image, value: impl crosswire::Args) {
        let [width, height, _] = image.size();
        let args = (work.on(image), value, width, height);
        // SAFETY: the kernel stays within the size that it is given.
        unsafe {
            graph.launch(
                "kernel",
                &self.kernels[work as usize],
                (width, height),
                args,
            )
        };
    }
}

impl Work {
    fn on(self, image: Image) -> crosswire::ImageWrite {
        match self {
            Self::Ramp => image.write(),
            Self::Stir => image.update(),
        }
    }
}

/// Outputs an image's texels, through Vulkan.
pub fn texels<T: crosswire::Element>(graph: &mut Graph, image: Image) -> Output<T> {
    let packed = graph.buffer::<T>("texels", image.bytes() / size_of::<T>());
    graph.copy("pack", image, packed);
    graph.output(packed)
}

fn what_cuda_writes_first_survives(gpu: &Gpu) -> Result<()> {
    let steps = Steps::new(gpu)?;
    for (options, _) in placements(gpu) {
        let mut graph = gpu.graph();
        let (image, first) = (graph.image("image", words()), graph.param::<u32>("first"));
        steps.kernel(&mut graph, Work::Ramp, image, first);
        steps.shader(&mut graph, Work::Stir, image, 7);
        let result = texels::<u32>(&mut graph, image);
        let pipeline = graph.compile_with(options)?;
        for (value, run) in (0..).zip(pipeline.stream((0..8).map(|value| first.set(value)))) {
            assert_eq!(run?.view(result)?, stirred(TEXELS, value, [7]));
        }
    }
    Ok(())
}

fn shaders_and_kernels_take_turns(gpu: &Gpu) -> Result<()> {
    let steps = Steps::new(gpu)?;
    for (options, _) in placements(gpu) {
        let mut graph = gpu.graph();
        let (image, twin) = (graph.image("image", words()), graph.image("twin", words()));
        steps.shader(&mut graph, Work::Ramp, image, 1);
        steps.kernel(&mut graph, Work::Stir, image, 2u32);
        steps.shader(&mut graph, Work::Stir, image, 3);
        graph.copy("copy", image, twin);
        let kernel = steps.kernels[Work::Stir as usize].clone();
        let closure = graph.cuda("closure", twin.update(), move |cuda, image| {
            let [width, height, _] = image.size();
            // SAFETY: the kernel stays within the size that it is given.
            Ok(unsafe { cuda.launch(&kernel, (width, height), (&image, 4u32, width, height)) }?)
        });
        // SAFETY: the closure holds its kernel, which uses only the view.
        unsafe { closure.replayable() }.twin(|_, mut image| {
            stir(image.texels(), 4);
            Ok(())
        });
        let result = texels::<u32>(&mut graph, twin);
        let pipeline = graph.compile_with(options)?;
        for _ in 0..3 {
            let found = pipeline.submit(())?.read(result)?;
            assert_eq!(found, stirred(TEXELS, 1, [2, 3, 4]));
        }
    }
    Ok(())
}

fn a_persistent_image_keeps_its_texels_across_pipelines(gpu: &Gpu) -> Result<()> {
    let steps = Steps::new(gpu)?;
    for (options, _) in placements(gpu) {
        let kept = gpu.persistent_image("kept", words())?;
        let [mut in_cuda, mut in_vulkan] = [gpu.graph(), gpu.graph()];
        let image = in_cuda.import_image(&kept);
        steps.kernel(&mut in_cuda, Work::Stir, image, 1u32);
        let image = in_vulkan.import_image(&kept);
        steps.shader(&mut in_vulkan, Work::Stir, image, 2);
        let result = texels::<u32>(&mut in_vulkan, image);
        let (in_cuda, in_vulkan) = (in_cuda.compile_with(options)?, in_vulkan.compile()?);
        drop(kept);

        let round = |_| in_cuda.submit(()).and_then(|_| in_vulkan.submit(()));
        let mut expected = vec![0; TEXELS];
        for run in (0..4).map(round).collect::<Result<Vec<_>>>()? {
            stir(&mut expected, 1);
            stir(&mut expected, 2);
            assert_eq!(run.view(result)?, expected);
        }
    }
    Ok(())
}

fn a_vulkan_closure_records_its_own_commands(gpu: &Gpu) -> Result<()> {
    use vulkano::command_buffer::ClearColorImageInfo;
    let mut graph = gpu.graph();
    let image = graph.image("image", words().levels(2)).level(1);
    graph.vulkan("clear", image.write(), |vulkan, image| {
        // SAFETY: the view is used only here, to write the declared level.
        unsafe {
            let view = image.view()?;
            vulkan.commands().clear_color_image(&ClearColorImageInfo {
                image_layout: vulkano::image::ImageLayout::General,
                clear_value: [5u32; 4].into(),
                regions: vec![view.subresource_range().clone()].into(),
                ..ClearColorImageInfo::image(view.image().clone())
            })?;
        }
        Ok(())
    });
    Steps::new(gpu)?.kernel(&mut graph, Work::Stir, image, 1u32);
    let result = texels::<u32>(&mut graph, image);
    let pipeline = graph.compile_with(crate::common::crossing())?;
    assert_eq!(pipeline.submit(())?.read(result)?, [16; 35 * 16]);
    Ok(())
}

fn levels_pass_between_the_apis_one_by_one(gpu: &Gpu) -> Result<()> {
    let steps = Steps::new(gpu)?;
    for (options, _) in placements(gpu) {
        let mut graph = gpu.graph();
        let image = graph.image("image", words().levels(3));
        steps.shader(&mut graph, Work::Ramp, image.level(0), 1);
        steps.kernel(&mut graph, Work::Ramp, image.level(1), 2u32);
        steps.shader(&mut graph, Work::Ramp, image.level(2), 3);
        steps.kernel(&mut graph, Work::Stir, image.level(2), 4u32);
        let result = texels::<u32>(&mut graph, image);
        let expected = [
            stirred(TEXELS, 1, []),
            stirred(35 * 16, 2, []),
            stirred(17 * 8, 3, [4]),
        ];
        let found = graph.compile_with(options)?.submit(())?.read(result)?;
        assert_eq!(found, expected.concat());
    }
    Ok(())
}
