//! Parts of WGSL that need more than plain loads and stores from the compiler and the driver.

use crosswire::{Gpu, Result, Shader};

use crate::common::Programs;

on_both_paths!(
    a_shader_has_local_and_workgroup_arrays,
    a_shader_counts_with_atomics
);

fn a_shader_has_local_and_workgroup_arrays(gpu: &Gpu) -> Result<()> {
    let reverse = gpu.shader(Shader::wgsl(include_str!("programs/arrays.wgsl")))?;
    let mut graph = gpu.graph();
    let x = Programs::new(gpu)?.ramped(&mut graph, "x", 4, 5);
    graph.dispatch("reverse", &reverse, 4, x.update());
    let result = graph.output(x);
    assert_eq!(graph.compile()?.submit(())?.read(result)?, [8, 7, 6, 5]);
    Ok(())
}

fn a_shader_counts_with_atomics(gpu: &Gpu) -> Result<()> {
    let count = gpu.shader(Shader::wgsl(include_str!("programs/histogram.wgsl")))?;
    let mut graph = gpu.graph();
    let values = Programs::new(gpu)?.ramped(&mut graph, "values", 100, 0);
    let bins = graph.buffer::<u32>("bins", 3);
    graph.fill("clear", bins, 0);
    graph.dispatch("count", &count, 100, (values.read(), bins.update()));
    let result = graph.output(bins);
    assert_eq!(graph.compile()?.submit(())?.read(result)?, [34, 33, 33]);
    Ok(())
}
