//! A simulation whose state stays on the GPU from run to run: a burner moves around a ring.

use crosswire::{Kernel, Shader};

const CELLS: usize = 256;
const TICKS: u32 = 100;

/// What the kernel does, for machines with no NVIDIA GPU.
fn diffuse_on_host(heat: &[f32], next: &mut [f32], n: u32) {
    let n = n as usize;
    for i in 0..n {
        next[i] = 0.5 * heat[i] + 0.25 * (heat[(i + n - 1) % n] + heat[(i + 1) % n]);
    }
}

fn main() -> crosswire::Result<()> {
    let gpu = crosswire_examples::open_gpu()?;
    let warm = gpu.shader(Shader::wgsl(include_str!("warm.wgsl")))?;
    let diffuse = Kernel::cuda_c(include_str!("diffuse.cu"), "diffuse");
    let diffuse = gpu.kernel(diffuse.twin(diffuse_on_host))?;
    let state = gpu.persistent::<f32>("heat", CELLS)?;

    let mut graph = gpu.graph();
    let cell = graph.param::<u32>("cell");
    let heat = graph.import(&state);
    let next = graph.buffer::<f32>("next", CELLS);
    graph.dispatch("warm", &warm, 1, (heat.update(), cell, 2.0f32));
    // A run takes two steps, so that the state ends where it began and nothing is swapped.
    for (label, from, to) in [("there", heat, next), ("back", next, heat)] {
        let arguments = (from.read(), to.write(), CELLS as u32);
        // SAFETY: `diffuse` stays within the CELLS elements of both buffers.
        unsafe { graph.launch(label, &diffuse, CELLS, arguments) };
    }
    let pipeline = graph.compile()?;

    // Several runs are in flight, and take turns with the state in the order of submission.
    for run in pipeline.stream((0..TICKS).map(|tick| cell.set(tick))) {
        run?;
    }

    let (mut expected, mut scratch) = ([0.0; CELLS], [0.0; CELLS]);
    for tick in 0..TICKS {
        expected[tick as usize] += 2.0;
        diffuse_on_host(&expected, &mut scratch, CELLS as u32);
        diffuse_on_host(&scratch, &mut expected, CELLS as u32);
    }
    let heat = state.read(..)?;
    assert!(heat.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4));
    println!(
        "The ring holds {:.1} units of heat.",
        heat.iter().sum::<f32>()
    );
    Ok(())
}
