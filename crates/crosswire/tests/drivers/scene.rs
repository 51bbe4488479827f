//! A graph with every kind of step, and what else these tests share.

use crosswire::{
    Buffer, CompiledKernel, Draw, Format, Gate, Gpu, Graph, ImageDesc, Kernel, Output, Param,
    Pipeline, Program, Result, Run, Sampler, Shader,
};
use crosswire_fake_drivers::with_fake_driver;
use cudarc::driver::result::ctx;

use crate::support::{PATIENCE, crossing};

const N: usize = 16;

pub fn open() -> Result<Gpu> {
    Gpu::builder().timeout(PATIENCE).open()
}

/// Runs `test` on the fake drivers' first GPU.
pub fn on_a_gpu(test: impl FnOnce(Gpu) -> Result<()>) {
    with_fake_driver(|| open().and_then(test).unwrap());
}

pub fn kernel(gpu: &Gpu) -> Result<CompiledKernel> {
    gpu.kernel(Kernel::cuda_c(
        include_str!("../graphs/programs/step.cu"),
        "stir",
    ))
}

pub fn program(gpu: &Gpu) -> Result<Program> {
    let draws = Shader::wgsl(include_str!("../graphs/images/programs/draws.wgsl"));
    gpu.program(draws.clone().entry("placed"), draws.entry("painted"))
}

/// Launches [`kernel`] on a buffer.
pub fn stir(graph: &mut Graph, label: &str, kernel: &CompiledKernel, x: Buffer<u32>) {
    // SAFETY: the drivers run no kernel.
    unsafe { graph.launch(label, kernel, x.len(), (x.update(), 1u32, x.len() as u32)) };
}

pub fn current_context() -> u64 {
    ctx::get_current()
        .unwrap()
        .map_or(0, |context| context as u64)
}

pub fn set_current_context(context: u64) {
    // SAFETY: the fake takes any number for a context.
    unsafe { ctx::set_current(context as _) }.unwrap();
}

/// The labels of a [`Scene`]'s steps, but for its gate, its download and its output.
pub const STEPS: [&str; 11] = [
    "load", "pinned", "fill", "dispatch", "draw", "launch", "replayed", "cuda", "vulkan", "copy",
    "add",
];

pub struct Scene {
    pub pipeline: Pipeline,
    seed: Param<u32>,
    gate: Gate,
    result: Output<u32>,
}

impl Scene {
    /// The drivers copy and do not compute, so the result is what the host steps make of the seed.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let shader = Shader::wgsl(include_str!("../graphs/programs/step.wgsl"));
        let (shader, stir) = (gpu.shader(shader.entry("stir"))?, kernel(gpu)?);
        let (state, pinned) = (
            gpu.persistent::<u32>("state", N)?,
            gpu.pinned::<[f32; 2]>(3)?,
        );

        let mut graph = gpu.graph();
        let (seed, gate) = (graph.param::<u32>("seed"), graph.gate("go"));
        let (x, state) = (graph.ring::<u32>("x", N, 1).slot(0), graph.import(&state));
        let (y, corners) = (graph.buffer::<u32>("y", N), graph.buffer("corners", 3));
        let picture = graph.image("picture", ImageDesc::new(Format::Rgba8Unorm, 8, 1));
        let load = graph.host("load", (x.write(), seed), |_, (x, seed)| {
            x.fill(seed);
            Ok(())
        });
        load.after(gate);
        graph.upload_pinned("pinned", corners, pinned.freeze());
        graph.fill("fill", state, 0);
        graph.dispatch("dispatch", &shader, N, (x.update(), seed, 1u32));
        let draw = Draw::new(&program(gpu)?, 3)
            .vertices(corners)
            .color(picture, [0.0; 4]);
        graph.draw("draw", draw, (crosswire::ByValue([1f32; 4]), 0f32));
        // SAFETY: the drivers run no kernel.
        unsafe { graph.launch("launch", &stir, N, (x.update(), seed, N as u32)) };
        let replayed = graph.cuda("replayed", x.update(), move |cuda, x| {
            // SAFETY: as above.
            Ok(unsafe { cuda.launch(&stir, N, (&x, 1u32, N as u32)) }?)
        });
        // SAFETY: the closure uses only its view and a kernel that it owns.
        unsafe { replayed.replayable() };
        let args = (
            x.update(),
            state.update(),
            picture.sampled(Sampler::NEAREST),
        );
        graph.cuda("cuda", args, |_, (_, _, picture)| {
            Ok(picture.handle().map(drop)?)
        });
        graph.vulkan("vulkan", x.update(), |_, _| Ok(()));
        graph.copy("copy", x, y);
        graph.host("add", y.update(), |_, y| {
            y.iter_mut().for_each(|y| *y += 1);
            Ok(())
        });
        graph.download("download", state, |_, _| Ok(()));
        let result = graph.output(y);
        let pipeline = graph.compile_with(crossing())?;
        Ok(Self {
            pipeline,
            seed,
            gate,
            result,
        })
    }

    pub fn start(&self, seed: u32) -> Result<Run> {
        let run = self.pipeline.submit(self.seed.set(seed))?;
        run.open(self.gate).map(|()| run)
    }

    pub fn finish(&self, run: &Run, seed: u32) -> Result<()> {
        run.wait()?;
        assert_eq!(run.read(self.result)?, [seed + 1; N]);
        Ok(())
    }

    pub fn check(&self, seed: u32) -> Result<()> {
        self.finish(&self.start(seed)?, seed)
    }
}
