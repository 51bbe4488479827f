//! A kernel works in place on an application's own buffers, on the application's own device.

mod renderer;

use crosswire::{Gpu, Kernel};

const N: usize = 1024;

/// What the kernel does, for machines with no NVIDIA GPU.
fn scale_on_host(values: &mut [f32], factor: f32, _count: u32) {
    values.iter_mut().for_each(|value| *value *= factor);
}

fn main() -> anyhow::Result<()> {
    let renderer = renderer::Renderer::new()?;
    let mut builder = Gpu::builder().vulkano_queues(renderer.queue.clone(), []);
    if !renderer.on_nvidia {
        eprintln!("Vulkan lists no NVIDIA GPU: running host twins on the software path.");
        builder = builder.software();
    }
    let gpu = builder.open()?;
    let scale = Kernel::cuda_c(include_str!("scale.cu"), "scale");
    let scale = gpu.kernel(scale.twin(scale_on_host))?;

    let mut graph = gpu.graph();
    let (values, slot) = graph.borrow_buffer::<f32>("values", N);
    // SAFETY: the kernel stays within the N values.
    unsafe { graph.launch("scale", &scale, N, (values.update(), 2f32, N as u32)) };
    let pipeline = graph.compile()?;

    // Two buffers take turns, as frames in flight would. Each is wrapped once.
    let buffers = [renderer.buffer(N, true)?, renderer.buffer(N, true)?];
    // SAFETY: the renderer uses a buffer on the same queue, and only between its runs.
    let lent = unsafe {
        [
            gpu.wrap_buffer("even", &buffers[0])?,
            gpu.wrap_buffer("odd", &buffers[1])?,
        ]
    };
    let on_host = renderer.buffer(N, false)?;
    for frame in 0..4 {
        on_host.write()?.fill(frame as f32 + 0.5);
        renderer.copy(&on_host, &buffers[frame % 2])?;
        pipeline.submit(slot.set(&lent[frame % 2]))?.wait()?;
        renderer.copy(&buffers[frame % 2], &on_host)?;
        assert_eq!(on_host.read()?[..], [frame as f32 * 2.0 + 1.0; N]);
    }
    println!(
        "{}\nFour frames on {} are right.",
        pipeline.plan(),
        gpu.name()
    );
    Ok(())
}
