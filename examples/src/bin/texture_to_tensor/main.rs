//! Vulkan renders to an RGBA16F image, and a kernel reads it in place into a 3 x H x W f32 tensor.

use crosswire::{Draw, Format, HostImage, ImageDesc, Kernel, Shader, f16};

const WIDTH: u32 = 640;
const HEIGHT: u32 = 360;
const PIXELS: usize = (WIDTH * HEIGHT) as usize;

/// What the kernel does, for machines with no NVIDIA GPU.
fn to_planes_on_host(frame: HostImage, planes: &mut [f32], _width: u32, _height: u32) {
    let texels = frame.texels::<[f16; 4]>();
    for (i, value) in planes.iter_mut().enumerate() {
        *value = texels[i % PIXELS][i / PIXELS].to_f32();
    }
}

fn main() -> crosswire::Result<()> {
    let gpu = crosswire_examples::open_gpu()?;
    let scene = Shader::wgsl(include_str!("scene.wgsl"));
    let scene = gpu.program(scene.clone(), scene)?;
    let to_planes = Kernel::cuda_c(include_str!("to_planes.cu"), "to_planes");
    let to_planes = gpu.kernel(to_planes.twin(to_planes_on_host))?;

    let mut graph = gpu.graph();
    let frame = graph.image("frame", ImageDesc::new(Format::Rgba16Float, WIDTH, HEIGHT));
    let tensor = graph.buffer::<f32>("tensor", 3 * PIXELS);
    graph.draw("render", Draw::new(&scene, 3).color(frame, [0.0; 4]), ());
    let args = (frame.read(), tensor.write(), WIDTH, HEIGHT);
    // SAFETY: the kernel stays within the size that it is given, and the tensor has three planes.
    unsafe { graph.launch("to planes", &to_planes, (WIDTH, HEIGHT), args) };
    let result = graph.output(tensor);

    let pipeline = graph.compile()?;
    let tensor = pipeline.submit(())?.read(result)?;
    for (i, pixel) in (0..WIDTH * HEIGHT).zip(0..) {
        let found = [0, 1, 2].map(|plane| tensor[plane * PIXELS + pixel]);
        assert_eq!(found, [(i % WIDTH) as f32, (i / WIDTH) as f32, -0.25]);
    }
    println!(
        "{}\nAll 3 x {HEIGHT} x {WIDTH} values are right.",
        pipeline.plan()
    );
    Ok(())
}
