//! The Rust side of `python_overhead`: `three_steps RAMP SQUARE HALVE`, each argument a source text.
//!
//! For each line `COUNT inline` or `COUNT cross` that it reads, it prints the median microseconds of
//! so many runs, so that it can take turns with the Python side.

use std::time::Instant;

use crosswire::{BoxError, Gpu, Kernel, Options, Shader};

const N: usize = 1024;

fn main() -> Result<(), BoxError> {
    let sources: Vec<_> = std::env::args().skip(1).collect();
    let [ramp, square, halve] = &sources[..] else {
        return Err("benches/peers_python.py runs this, with the sources of three steps".into());
    };
    let gpu = Gpu::open()?;
    let [ramp, halve] = [ramp, halve].map(|source| gpu.shader(Shader::wgsl(source)));
    let square = gpu.kernel(Kernel::cuda_c(square, "square"))?;
    let (ramp, halve) = (ramp?, halve?);

    let mut pipelines = Vec::new();
    for inline in [false, true] {
        let mut graph = gpu.graph();
        let [x, y] = ["x", "y"].map(|label| graph.buffer::<f32>(label, N));
        graph.dispatch("ramp", &ramp, N, x.write());
        // SAFETY: `square` stays within the N elements of x and y.
        unsafe { graph.launch("square", &square, N, (x.read(), y.write(), N as u32)) };
        graph.dispatch("halve", &halve, N, y.update());
        let output = graph.output(y);
        pipelines.push((
            graph.compile_with(Options::default().inline(inline))?,
            output,
        ));
    }

    let expected: Vec<_> = (0..N).map(|i| (i * i) as f32 / 2.0).collect();
    for line in std::io::stdin().lines() {
        let line = line?;
        let (count, mode) = line.split_once(' ').ok_or("expected a count and a mode")?;
        let (pipeline, output) = &pipelines[usize::from(mode == "inline")];
        let mut times = Vec::new();
        for _ in 0..count.parse::<usize>()?.max(1) {
            let start = Instant::now();
            let y = pipeline.submit(())?.read(*output)?;
            times.push(start.elapsed());
            if y != expected {
                return Err("the output is wrong".into());
            }
        }
        times.sort();
        println!("{}", times[times.len() / 2].as_secs_f64() * 1e6);
    }
    Ok(())
}
