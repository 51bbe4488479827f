//! Mistakes in a graph, which `compile` or `submit` reports by name.

use crosswire::{ByValue, ErrorKind, Kernel, Options, Result, Shader};

use crate::common::*;

#[test]
fn reading_what_nothing_wrote() {
    let gpu = software();
    refuses_with_x(
        &gpu,
        &["step \"copy\"", "\"blank\"", "no earlier step writes"],
        |graph, x| {
            let blank = graph.buffer::<u32>("blank", 128);
            graph.copy("copy", blank, x).id()
        },
    );
    refuses_with_x(&gpu, &["save", "\"half\"", "256..512"], |graph, x| {
        let half = graph.buffer::<u32>("half", 128);
        graph.copy("copy", x.slice(..64), half.slice(..64));
        graph.download("save", half, |_, _| Ok(())).id()
    });
}

#[test]
fn bad_slices_casts_and_sizes() -> Result<()> {
    let gpu = software();
    refuses_with_x(&gpu, &["\"x\"", "100..200", "128 elements"], |graph, x| {
        graph.fill("f", x.slice(100..200), 0).id()
    });
    refuses_with_x(&gpu, &["\"x\"", "cast to u64"], |graph, x| {
        graph.fill("f", x.slice(1..3).cast::<u64>(), 0).id()
    });
    refuses_with_x(&gpu, &["multiples of 4"], |graph, x| {
        graph.fill("f", x.cast::<u8>().slice(1..), 0).id()
    });
    refuses_with_x(&gpu, &["copies 8 bytes", "12 bytes"], |graph, x| {
        graph.copy("c", x.slice(..2), x.slice(4..7)).id()
    });
    refuses_with_x(&gpu, &["overlapping parts of buffer \"x\""], |graph, x| {
        graph.copy("c", x.slice(..4), x.slice(2..6)).id()
    });
    let pinned = gpu.pinned::<u32>(4)?.freeze();
    refuses_with_x(&gpu, &["uploads 16 bytes", "512"], |graph, x| {
        graph.upload_pinned("u", x, pinned.clone()).id()
    });
    refuses_with_x(&gpu, &["2..9", "4 elements"], |graph, x| {
        graph.upload_pinned("u", x, pinned.slice(2..9)).id()
    });
    refused(
        gpu.persistent::<u32>("small", 4)?.write(3, &[1, 2]),
        &["3..5", "\"small\""],
    );
    Ok(())
}

#[test]
fn shader_arguments_are_checked_against_its_reflection() -> Result<()> {
    let gpu = software();
    let Programs {
        stir_shader: stir,
        ramp_shader: ramp,
        gather_shader: gather,
        ..
    } = &Programs::new(&gpu)?;
    let constants = (1u32, 1u32);
    refuses_with_x(&gpu, &["`result`", "declared `read`"], |graph, x| {
        graph.dispatch("s", stir, 1, (x.read(), constants)).id()
    });
    refuses_with_x(
        &gpu,
        &["`result`", "declare it with `update`"],
        |graph, x| graph.dispatch("s", stir, 1, (x.write(), constants)).id(),
    );
    refuses_with_x(&gpu, &["uses 2 (`source`, `result`)"], |graph, x| {
        graph.dispatch("s", gather, 1, (x.read(), constants)).id()
    });
    refuses_with_x(&gpu, &["`source`", "never writes it"], |graph, x| {
        graph
            .dispatch(
                "s",
                gather,
                1,
                (x.slice(..64).write(), x.slice(64..).write(), constants),
            )
            .id()
    });
    refuses_with_x(&gpu, &["2 (`value`, `rounds`)"], |graph, x| {
        graph.dispatch("s", ramp, 1, (x.write(), 1u32)).id()
    });
    refuses_with_x(&gpu, &["`value` is u32", "f32"], |graph, x| {
        graph.dispatch("s", ramp, 1, (x.write(), 1f32, 1u32)).id()
    });
    refuses_with_x(&gpu, &["byte 4", "256"], |graph, x| {
        graph
            .dispatch("s", ramp, 1, (x.slice(1..).write(), constants))
            .id()
    });
    refuses_with_x(&gpu, &["is empty"], |graph, x| {
        graph
            .dispatch("s", ramp, 1, (x.slice(..0).write(), constants))
            .id()
    });
    refuses_with_x(&gpu, &["size in x", "device allows"], |graph, x| {
        graph
            .dispatch("s", ramp, u64::MAX, (x.write(), constants))
            .id()
    });
    refuses_with_x(&gpu, &["size in y is negative"], |graph, x| {
        graph
            .dispatch("s", ramp, (1, -1), (x.write(), constants))
            .id()
    });

    // One struct may stand for all the constants.
    let mut graph = gpu.graph();
    let x = graph.buffer::<u32>("x", 4);
    graph.dispatch("ramp", ramp, 4, (x.write(), ByValue([7u32, 0])));
    let result = graph.output(x);
    assert_eq!(graph.compile()?.submit(())?.read(result)?, [7, 8, 9, 10]);
    Ok(())
}

#[test]
fn a_shader_error_shows_its_line() {
    let gpu = software();
    let error = refused(
        gpu.shader(Shader::wgsl(
            "@compute @workgroup_size(1)\nfn main() { let a = missing; }",
        )),
        &["let a = missing;"],
    );
    assert_eq!(error.kind(), ErrorKind::Compile);
    refused(
        gpu.shader(Shader::wgsl(include_str!("programs/step.wgsl"))),
        &["several", "`ramp`, `stir`"],
    );
    refused(gpu.shader(Shader::wgsl("")), &["no compute entry point"]);
}

#[test]
fn cuda_steps_need_twins_that_fit() -> Result<()> {
    let gpu = software();
    refuses_with_x(&gpu, &["step \"blas\"", "no host twin"], |graph, x| {
        graph.cuda("blas", x.update(), |_, _| Ok(())).id()
    });
    let cases = [
        (
            Kernel::cuda_c(KERNELS, "stir"),
            "kernel `stir` has no host twin",
        ),
        (
            Kernel::cuda_c(KERNELS, "stir").twin(|_: &mut [u32]| ()),
            "takes 1 arguments, but 3",
        ),
        (
            Kernel::cuda_c(KERNELS, "stir").twin(|_: &mut [f32], _: u32, _: u32| ()),
            "`&mut [f32]`",
        ),
    ];
    for (kernel, message) in cases {
        let kernel = gpu.kernel(kernel)?;
        refuses_with_x(&gpu, &["step \"k\"", message], |graph, x| {
            // SAFETY: the graph is refused.
            unsafe { graph.launch("k", &kernel, 1, (x.update(), 0u32, 0u32)) }.id()
        });
    }
    Ok(())
}

#[test]
fn inputs_are_given_exactly_once() -> Result<()> {
    let mut graph = software().graph();
    let scale = graph.param::<f32>("scale");
    let pipeline = graph.compile()?;
    refused(pipeline.submit(()), &["\"scale\" was given no value"]);
    refused(
        pipeline.submit([scale.set(1.0), scale.set(2.0)]),
        &["\"scale\" was given twice"],
    );
    refused(
        software()
            .graph()
            .compile_with(Options::default().max_runs(0)),
        &["max_runs"],
    );
    Ok(())
}
