//! Vulkan's samplers and CUDA's texture objects read what the texels mean.

use crosswire::{
    CompiledKernel, CompiledShader, Format, Gpu, Image, ImageDesc, Kernel, Result, Sampler, Shader,
    StepResult, Wrap, f16,
};

use super::Failures;
use super::patterns::{awkward, pattern, shape, shareable};
use crate::common::hardware;

on_both_paths!(shaders_filter_and_wrap, shaders_sample_every_shape);

/// x, y, layer or z, and level.
type Point = [f32; 4];

/// What reads the texture.
enum Reader {
    /// For each shape.
    Shaders(Vec<CompiledShader>),
    /// For floats, then for integers.
    Kernels(Vec<CompiledKernel>),
}

impl Reader {
    fn shaders(gpu: &Gpu) -> Result<Self> {
        let source = Shader::wgsl(include_str!("programs/textures.wgsl"));
        let shaders = ["flat", "layered", "deep"].map(|e| gpu.shader(source.clone().entry(e)));
        shaders
            .into_iter()
            .collect::<Result<_>>()
            .map(Self::Shaders)
    }

    fn kernels(gpu: &Gpu) -> Result<Self> {
        let kernel = |entry| Kernel::cuda_c(include_str!("programs/textures.cu"), entry);
        let kernels = ["sample<float4>", "sample<int4>"].map(kernel);
        gpu.kernels(kernels).map(Self::Kernels)
    }

    /// Gives the bits of four channels for each point.
    fn sample(
        &self,
        gpu: &Gpu,
        (desc, texels): (ImageDesc, &[u8]),
        sampler: Sampler,
        points: impl FnOnce(Image) -> Vec<Point>,
    ) -> Result<Vec<[u32; 4]>> {
        let mut graph = gpu.graph();
        let image = graph.image("image", desc);
        let (points, texels) = (points(image), texels[..image.bytes()].to_vec());
        let count = points.len();
        let (packed, at) = (
            graph.buffer("packed", texels.len()),
            graph.buffer("at", count),
        );
        let found = graph.buffer::<[u32; 4]>("found", count);
        graph.host(
            "fill",
            (packed.write(), at.write()),
            move |_, (packed, at)| {
                packed.copy_from_slice(&texels);
                at.copy_from_slice(&points);
                Ok(())
            },
        );
        graph.copy("unpack", packed, image);
        match self {
            Self::Shaders(shaders) => {
                let args = (image.read(), sampler, at.read(), found.write());
                graph.dispatch("sample", &shaders[shape(desc) as usize], count, args);
            }
            Self::Kernels(kernels) => {
                let kernel = &kernels[usize::from(is_integer(desc.format()))];
                let buffers = (at.read(), found.write(), count as u32);
                let args = (image.sampled(sampler), buffers, shape(desc));
                // SAFETY: the kernel stays within the count that it is given.
                unsafe { graph.launch("sample", kernel, count, args) };
            }
        }
        let found = graph.output(found);
        graph.compile()?.submit(())?.read(found)
    }

    /// Reads the centre of every texel, and compares it with what is stored.
    fn check_texels(&self, gpu: &Gpu, desc: ImageDesc, stored: &[u8]) -> StepResult {
        let format = desc.format();
        let found = self.sample(gpu, (desc, stored), Sampler::NEAREST, centres)?;
        let (width, kind) = (format.bits() as usize / 8, format!("{format:?}"));
        // Shaders get blue third, wherever it is stored. Kernels get channels as they are stored.
        let swaps = kind.starts_with("Bgra") && matches!(self, Self::Shaders(_));
        let order = if swaps { [2, 1, 0, 3] } else { [0, 1, 2, 3] };
        for (index, (found, texel)) in
            (found.iter().zip(stored.chunks(format.bytes() as usize))).enumerate()
        {
            for (channel, stored) in texel.chunks(width).enumerate() {
                let found = found[order[channel]];
                if !means(&kind, channel, stored, found) {
                    let place = format!("channel {channel} of texel {index}");
                    return Err(format!("{place} holds {stored:x?}, but read {found:#x}").into());
                }
            }
        }
        Ok(())
    }

    fn check_filters_and_wraps(&self, gpu: &Gpu) -> Result<()> {
        // Level 0 is 0, 8, 16, 24, and level 1 is 100, 200.
        let desc = ImageDesc::new(Format::R32Float, 4, 1).levels(2);
        let texels = crosswire::bytemuck::cast_slice(&[0f32, 8.0, 16.0, 24.0, 100.0, 200.0]);
        let (nearest, linear) = (Sampler::NEAREST, Sampler::LINEAR);
        for (sampler, x, level, expected) in [
            (nearest, 0.3, 0.0, 8.0),
            (nearest, 1.4, 0.0, 24.0),
            (nearest, 0.8, 1.0, 200.0),
            (nearest.wrap(Wrap::Repeat), 1.4, 0.0, 8.0),
            (nearest.wrap(Wrap::Mirror), 1.4, 0.0, 16.0),
            (linear, 0.5, 0.0, 12.0),
            (linear, 0.5, 0.5, 81.0),
            (linear.wrap(Wrap::Repeat), 1.0, 0.0, 12.0),
        ] {
            let found =
                self.sample(gpu, (desc, texels), sampler, |_| vec![[x, 0.5, 0.0, level]])?;
            let found = f32::from_bits(found[0][0]);
            let case = format!("{sampler:?} at {x} of level {level}");
            assert!((found - expected).abs() < 1.0, "{case} read {found}");
        }
        Ok(())
    }
}

fn is_integer(format: Format) -> bool {
    format!("{format:?}").ends_with("int")
}

fn centres(image: Image) -> Vec<Point> {
    let desc = image.desc();
    let level = |level: u32| {
        let [width, height, depth] = image.level(level).size();
        let centre = |at: u32, size: u32| (at as f32 + 0.5) / size as f32;
        (0..width * height * depth).map(move |i| {
            let z = i / width / height;
            let z = if desc.is_3d() {
                centre(z, depth)
            } else {
                z as f32
            };
            [
                centre(i % width, width),
                centre(i / width % height, height),
                z,
                level as f32,
            ]
        })
    };
    (0..desc.level_count()).flat_map(level).collect()
}

/// Whether the bits that were read stand for these stored bytes and no others.
fn means(format: &str, channel: usize, stored: &[u8], found: u32) -> bool {
    let unsigned = (stored.iter().rev()).fold(0, |all, &byte| all << 8 | u32::from(byte));
    let spare = 32 - 8 * stored.len();
    let (signed, most) = (
        (unsigned << spare).cast_signed() >> spare,
        u32::MAX >> spare,
    );
    let float = f32::from_bits(found);
    let is = |wanted: f32| float == wanted || !wanted.is_normal() && !float.is_normal();
    match format.trim_start_matches(|c: char| !c.is_numeric()) {
        "16Float" => is(f16::from_bits(unsigned as u16).to_f32()),
        "32Float" => is(f32::from_bits(unsigned)),
        "8Srgb" if channel < 3 => {
            let encoded = (1.055 * float.powf(1.0 / 2.4) - 0.055).max(0.0);
            let encoded = if float <= 0.003_130_8 {
                float * 12.92
            } else {
                encoded
            };
            (encoded * 255.0).round() as u32 == unsigned
        }
        kind if kind.ends_with("Uint") => found == unsigned,
        kind if kind.ends_with("Sint") => found.cast_signed() == signed,
        kind if kind.ends_with("Snorm") => {
            let most = (most / 2).cast_signed();
            (float * most as f32).round() as i32 == signed.max(-most)
        }
        _ => (float * most as f32).round() as u32 == unsigned,
    }
}

fn shaders_filter_and_wrap(gpu: &Gpu) -> Result<()> {
    Reader::shaders(gpu)?.check_filters_and_wraps(gpu)
}

fn check_all(gpu: &Gpu, reader: &Reader, cases: impl Iterator<Item = ImageDesc>) {
    let (stored, mut failures) = (pattern(1 << 20), Failures::default());
    for desc in cases {
        failures.note(desc.to_string(), reader.check_texels(gpu, desc, &stored));
    }
    failures.assert_none();
}

fn shaders_sample_every_shape(gpu: &Gpu) -> Result<()> {
    let formats = shareable().filter(|&format| !is_integer(format));
    let formats = formats.map(|format| ImageDesc::new(format, 17, 5));
    let cases = formats.chain(awkward(Format::Rgba8Unorm));
    check_all(gpu, &Reader::shaders(gpu)?, cases);
    Ok(())
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn texture_objects_filter_and_wrap() -> Result<()> {
    Reader::kernels(&hardware())?.check_filters_and_wraps(&hardware())
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn texture_objects_read_every_format_and_shape() -> Result<()> {
    let gpu = hardware();
    check_all(&gpu, &Reader::kernels(&gpu)?, shareable().flat_map(awkward));
    Ok(())
}
