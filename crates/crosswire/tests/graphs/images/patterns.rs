//! Every format and shape, with a pattern that no two places share, is bit-exact both ways.

use crosswire::{
    Buffer, CompiledKernel, Format, Gpu, Graph, HostImageMut, Image, ImageDesc, Kernel, Options,
    Persistent, Result, StepResult,
};

use super::surfaces::SURFACES;
use super::{Failures, placements, same};

on_both_paths!(every_format_and_shape_is_exact_both_ways);

/// Where the pattern that CUDA writes starts, within the one that Vulkan writes.
const SHIFT: usize = 4096;

pub fn shareable() -> impl Iterator<Item = Format> {
    (Format::ALL.iter().copied()).filter(|format| !format.is_depth())
}

/// Small images whose sizes suit no tiling, with mips, layers and depth.
pub fn awkward(format: Format) -> [ImageDesc; 8] {
    let flat = |width, height| ImageDesc::new(format, width, height);
    [
        flat(1, 1),
        flat(17, 5),
        flat(1000, 3),
        flat(70, 131).levels(8),
        flat(17, 5).layers(1),
        flat(1000, 3).layers(3).levels(10),
        flat(17, 5).depth(1),
        flat(17, 37).depth(19).levels(6),
    ]
}

/// The number by which the kernels know an image's shape.
pub fn shape(desc: ImageDesc) -> u32 {
    u32::from(desc.is_layered()) + 2 * u32::from(desc.is_3d())
}

/// Bytes that depend on all the bits of their position.
pub fn pattern(bytes: usize) -> Vec<u8> {
    let mut pattern = vec![0; bytes];
    fastrand::Rng::with_seed(1).fill(&mut pattern);
    pattern
}

/// The kernel `exchange`, for texels of 1, 2, 4, 8 and 16 bytes.
pub struct Exchange(Vec<CompiledKernel>);

impl Exchange {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        fn twin(
            mut image: HostImageMut,
            new: &[u8],
            old: &mut [u8],
            _: u32,
            _: u32,
            _: u32,
            _: u32,
        ) {
            old.copy_from_slice(image.texels());
            image.texels().copy_from_slice(new);
        }
        let texels = [
            "unsigned char",
            "unsigned short",
            "unsigned",
            "uint2",
            "uint4",
        ];
        let kernel = |texel| Kernel::cuda_c(SURFACES, format!("exchange<{texel}>")).twin(twin);
        gpu.kernels(texels.map(kernel)).map(Self)
    }

    /// Has kernels write `new` to every level, and gives what they found there.
    pub fn declare(&self, graph: &mut Graph, image: Image, new: Buffer<u8>) -> Buffer<u8> {
        let (desc, old) = (image.desc(), graph.buffer::<u8>("old", image.bytes()));
        let kernel = &self.0[desc.format().bytes().ilog2() as usize];
        let mut start = 0;
        for level in (0..desc.level_count()).map(|level| image.level(level)) {
            let ([width, height, depth], bytes) = (level.size(), start..start + level.bytes());
            start = bytes.end;
            let (new, old) = (new.slice(bytes.clone()).read(), old.slice(bytes).write());
            let args = (level.update(), new, old, width, height, depth, shape(desc));
            // SAFETY: the kernel stays within the size that it is given, which both slices have.
            unsafe { graph.launch("exchange", kernel, width * height * depth, args) };
        }
        old
    }
}

struct Trial<'a> {
    gpu: &'a Gpu,
    exchange: Exchange,
    on_host: Vec<u8>,
    on_gpu: Persistent<u8>,
}

impl Trial<'_> {
    fn run(&self, desc: ImageDesc, (options, inlined): (Options, bool)) -> StepResult {
        let mut graph = self.gpu.graph();
        let (pattern, image) = (graph.import(&self.on_gpu), graph.image("image", desc));
        let (first, second) = (0..image.bytes(), SHIFT..SHIFT + image.bytes());
        graph.copy("write", pattern.slice(first.clone()), image);
        let old = (self.exchange).declare(&mut graph, image, pattern.slice(second.clone()));
        let new = graph.buffer::<u8>("new", image.bytes());
        graph.copy("read", image, new);
        let (old, new) = (graph.output(old), graph.output(new));
        let pipeline = graph.compile_with(options)?;
        let run = pipeline.submit(())?;
        same("what CUDA read", run.view(old)?, &self.on_host[first])?;
        same("what Vulkan read", run.view(new)?, &self.on_host[second])?;

        // Vulkan has no sRGB storage images, so those kernels stay in CUDA.
        let storage = !matches!(desc.format(), Format::Rgba8Srgb | Format::Bgra8Srgb);
        let expected = desc.level_count() as usize * usize::from(inlined && storage);
        match pipeline.plan().inlined() {
            found if found == expected => Ok(()),
            found => Err(format!("{found} kernels were inlined, not {expected}").into()),
        }
    }
}

fn every_format_and_shape_is_exact_both_ways(gpu: &Gpu) -> Result<()> {
    let on_host = pattern(1920 * 1080 * 16 + SHIFT);
    let trial = Trial {
        gpu,
        exchange: Exchange::new(gpu)?,
        on_gpu: gpu.persistent_from("pattern", &on_host)?,
        on_host,
    };
    let frame = |format| ImageDesc::new(format, 1920, 1080);
    // Twins never see a tiling, so there one large image is enough.
    let frames = shareable().filter(|_| !gpu.is_software()).map(frame);
    let cases: Vec<_> = (shareable().flat_map(awkward).chain(frames))
        .chain([frame(Format::Rgba8Unorm).layers(2).levels(11)])
        .collect();
    let mut failures = Failures::default();
    for placement in placements(gpu) {
        for &desc in &cases {
            let case = format!("{desc}, inlined: {}", placement.1);
            failures.note(case, trial.run(desc, placement.clone()));
        }
    }
    failures.assert_none();
    Ok(())
}
