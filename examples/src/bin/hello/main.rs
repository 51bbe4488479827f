//! Vulkan, then CUDA, then Vulkan, on the same memory.

use crosswire::{Kernel, Shader};

const N: usize = 1024;

/// What the kernel does, for machines with no NVIDIA GPU.
fn square_on_host(x: &[f32], y: &mut [f32], n: u32) {
    (0..n as usize).for_each(|i| y[i] = x[i] * x[i]);
}

fn main() -> crosswire::Result<()> {
    let gpu = crosswire_examples::open_gpu()?;
    let ramp = gpu.shader(Shader::wgsl(include_str!("ramp.wgsl")))?;
    let square = Kernel::cuda_c(include_str!("square.cu"), "square");
    let square = gpu.kernel(square.twin(square_on_host))?;
    let halve = gpu.shader(Shader::wgsl(include_str!("halve.wgsl")))?;

    let mut graph = gpu.graph();
    let x = graph.buffer::<f32>("x", N);
    let y = graph.buffer::<f32>("y", N);
    graph.dispatch("ramp", &ramp, N, x.write());
    // SAFETY: `square` stays within the N elements of x and y.
    unsafe { graph.launch("square", &square, N, (x.read(), y.write(), N as u32)) };
    graph.dispatch("halve", &halve, N, y.update());
    let result = graph.output(y);

    let pipeline = graph.compile()?;
    let y = pipeline.submit(())?.read(result)?;
    assert_eq!(y[4], 8.0);
    println!("{}\ny starts with {:?}", pipeline.plan(), &y[..5]);
    Ok(())
}
