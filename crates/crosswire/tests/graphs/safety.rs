//! What safe code cannot do. These never run on a GPU, which a failure here could fault.

use std::fmt::Debug;
use std::panic::catch_unwind;

use crosswire::*;

use crate::common::*;

const STRAY: &str = include_str!("programs/stray.wgsl");
/// Where strays start: inside, then far out, where bytes wrap to 0, and just before the buffer.
const STARTS: [u32; 5] = [0, 1 << 20, 1 << 30, 1 << 31, 0u32.wrapping_sub(4096)];

fn stray(gpu: &Gpu, entry: &str) -> Result<CompiledShader> {
    gpu.shader(Shader::wgsl(STRAY).entry(entry))
}

/// Runs a shader on 1,024 words in the middle of 3,072 sevens, and gives those 1,024.
fn between_neighbours(gpu: &Gpu, entry: &str, threads: u32, start: u32) -> Result<Vec<u32>> {
    let mut graph = gpu.graph();
    let all = graph.buffer::<u32>("all", 3072);
    graph.fill("sevens", all, 7);
    let arguments = (all.slice(1024..2048).update(), start);
    graph.dispatch("stray", &stray(gpu, entry)?, threads, arguments);
    let result = graph.output(all);
    let all = graph.compile()?.submit(())?.read(result)?;
    let untouched = all[..1024] == [7; 1024] && all[2048..] == [7; 1024];
    assert!(untouched, "`{entry}` from {start} wrote its neighbours");
    Ok(all[1024..2048].to_vec())
}

#[test]
fn a_shader_neither_writes_nor_reads_its_neighbours() -> Result<()> {
    let gpu = software();
    for start in STARTS {
        for entry in ["in_function", "in_table", "after_counts"] {
            let words = between_neighbours(&gpu, entry, 4096, start)?;
            let expected = if start == 0 { 8 } else { 7 };
            assert_eq!(words[8..], [expected; 1016], "`{entry}` from {start}");
        }
        assert_eq!(between_neighbours(&gpu, "peek", 1, start)?[0], 7);
    }
    Ok(())
}

#[test]
fn a_buffer_holds_the_fixed_part_of_its_binding() -> Result<()> {
    let gpu = software();
    let compile = |entry, len| {
        let mut graph = gpu.graph();
        let x = graph.import(&gpu.persistent::<u32>("x", len)?);
        graph.dispatch("stray", &stray(&gpu, entry)?, 1, (x.update(), 0u32));
        graph.compile()
    };
    refused(compile("in_table", 1023), &["`table`", "4092", "4096"]);
    refused(compile("after_counts", 7), &["`counted`", "28", "32"]);
    compile("after_counts", 8)?;
    compile("in_function", 1)?;

    let program = gpu.program(Shader::wgsl(STRAY), Shader::wgsl(STRAY))?;
    let mut graph = gpu.graph();
    let x = graph.import(&gpu.persistent::<u32>("x", 1)?);
    let frame = graph.image("frame", ImageDesc::new(Format::Rgba8Unorm, 4, 4));
    let draw = Draw::new(&program, 3).color(frame, [0.0; 4]);
    graph.draw("stray", draw, x.read());
    refused(graph.compile(), &["`table`", "4096"]);
    Ok(())
}

#[test]
fn every_kind_of_write_must_be_declared() -> Result<()> {
    let gpu = software();
    for entry in ["in_function", "with_atomics", "after_counts"] {
        let mut graph = gpu.graph();
        let x = graph.import(&gpu.persistent::<u32>("x", 64)?);
        graph.dispatch("stray", &stray(&gpu, entry)?, 1, (x.read(), 0u32));
        refused(graph.compile(), &["the shader writes it"]);
    }
    Ok(())
}

#[test]
fn a_cubin_does_not_pass_as_ptx() {
    let forged = format!("\x7fELF\n{}", include_str!("programs/store.ptx"));
    let loaded = software().kernel(Kernel::ptx(forged, "store"));
    refused(loaded, &["not PTX"]);
}

#[test]
fn a_leaked_run_keeps_its_memory_and_a_caught_panic_fails_nothing() -> Result<()> {
    let mut graph = software().graph();
    let (x, empty) = (graph.buffer::<u64>("x", 1), graph.buffer::<u64>("none", 0));
    graph.host("count", (x.write(), empty.write()), |context, (x, none)| {
        assert!(catch_unwind(|| none[0]).is_err());
        Ok(x[0] = context.run())
    });
    let (result, nothing) = (graph.output(x), graph.output(empty));
    let pipeline = graph.compile()?;
    let leaked: &'static Run = Box::leak(Box::new(pipeline.submit(())?));
    let first = leaked.view(result)?;
    for run in 1..5 {
        assert_eq!(pipeline.submit(())?.read(result)?, [run]);
    }
    drop(pipeline);
    assert_eq!((first, leaked.view(nothing)?), (&[0][..], &[][..]));
    Ok(())
}

/// Users rely on these, so a release that lost one would break them.
const _: () = {
    const fn shared<T: Debug + Send + Sync>() {}
    shared::<(Gpu, GpuBuilder, Survey, Graph, Pipeline, Plan, Options)>();
    shared::<(Run, Opener, Trace, Error, Value, Arg, Draw, Size)>();
    shared::<(Shader, CompiledShader, Program, Kernel, CompiledKernel)>();
    shared::<(Persistent<u8>, PersistentImage, Pinned<u8>, PinnedMut<u8>)>();
    shared::<(BorrowedBuffer, BorrowedImage, Slot<Persistent<u8>>)>();
    shared::<(Buffer<u8>, Ring<u8>, Image, Output<u8>, Kept<u8>, Gate)>();
    shared::<(Param<u8>, Input<String>, Stream<'_, std::iter::Empty<()>>)>();
};
