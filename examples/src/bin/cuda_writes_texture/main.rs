//! Each frame, a kernel writes a float4 surface and Vulkan samples it. The last frame is saved as a
//! PNG, at the path that is given or else in the temporary folder.

use std::path::PathBuf;

use crosswire::{Draw, Format, HostImageMut, ImageDesc, Kernel, Sampler, Shader};

const TEXTURE: u32 = 256;
const FRAME: u32 = 512;
const FRAMES: u8 = 8;

/// The colour of texel `i` of a square image.
fn ripple(i: u32, side: u32, time: f32) -> [f32; 4] {
    let [u, v] = [i % side, i / side].map(|at| (at as f32 + 0.5) / side as f32);
    let wave = 0.5 + 0.5 * (40.0 * (u - 0.5).hypot(v - 0.5) - time).cos();
    [u * wave, v * wave, 1.0 - wave, 1.0]
}

/// What the kernel does, for machines with no NVIDIA GPU.
fn ripples_on_host(mut image: HostImageMut, side: u32, time: f32) {
    (0..)
        .zip(image.texels())
        .for_each(|(i, texel)| *texel = ripple(i, side, time));
}

fn main() -> anyhow::Result<()> {
    let gpu = crosswire_examples::open_gpu()?;
    let ripples = Kernel::cuda_c(include_str!("ripples.cu"), "ripples");
    let ripples = gpu.kernel(ripples.twin(ripples_on_host))?;
    let show = Shader::wgsl(include_str!("show.wgsl"));
    let show = gpu.program(show.clone(), show)?;

    let mut graph = gpu.graph();
    let time = graph.param::<f32>("time");
    let texture = graph.image(
        "texture",
        ImageDesc::new(Format::Rgba32Float, TEXTURE, TEXTURE),
    );
    let frame = graph.image("frame", ImageDesc::new(Format::Rgba8Unorm, FRAME, FRAME));
    let pixels = graph.buffer::<u8>("pixels", frame.bytes());
    // SAFETY: the kernel stays within the size that it is given.
    unsafe {
        graph.launch(
            "ripples",
            &ripples,
            [TEXTURE; 2],
            (texture.write(), TEXTURE, time),
        )
    };
    let draw = Draw::new(&show, 3).color(frame, [0.0; 4]);
    graph.draw("show", draw, (texture.read(), Sampler::LINEAR));
    graph.copy("pack", frame, pixels);
    let result = graph.output(pixels);
    let pipeline = graph.compile()?;

    let (times, mut pixels) = ((0..FRAMES).map(f32::from), Vec::new());
    for (now, run) in times
        .clone()
        .zip(pipeline.stream(times.map(|now| time.set(now))))
    {
        pixels = run?.read(result)?;
        for (i, pixel) in (0..).zip(pixels.chunks(4)).step_by(7) {
            // Interpolation only comes near the formula, least so at the edges.
            let near =
                |(&found, exact): (&u8, f32)| (f32::from(found) / 255.0 - exact).abs() < 0.06;
            assert!(
                pixel.iter().zip(ripple(i, FRAME, now)).all(near),
                "pixel {i} at time {now}"
            );
        }
    }

    let default = || std::env::temp_dir().join("cuda_writes_texture.png");
    let path = std::env::args_os()
        .nth(1)
        .map_or_else(default, PathBuf::from);
    let (color, png) = (image::ColorType::Rgba8, image::ImageFormat::Png);
    image::save_buffer_with_format(&path, &pixels, FRAME, FRAME, color, png)
        .map_err(|error| anyhow::anyhow!("cannot write {}: {error}", path.display()))?;
    println!(
        "{}\n{FRAMES} frames are right. The last is {}",
        pipeline.plan(),
        path.display()
    );
    Ok(())
}
