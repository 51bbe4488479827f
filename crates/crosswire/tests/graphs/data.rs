//! Races that give wrong data when a barrier, semaphore or offset is missing.

use crosswire::{Gpu, Kernel, Result};

use crate::common::*;

on_both_paths!(
    a_slow_reader_and_a_fast_writer,
    seven_layers_through_three_slots,
    odd_sized_buffers_with_guard_bytes,
    persistent_buffers_order_runs_across_pipelines,
    ranges_of_one_buffer_go_to_different_lanes,
    a_vulkan_closure_records_commands,
);

fn a_slow_reader_and_a_fast_writer(gpu: &Gpu) -> Result<()> {
    const N: usize = 256;
    const ROUNDS: u32 = 4000;
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    // One slot, so that only ordering keeps the runs apart.
    let (x, y) = (
        graph.ring::<u32>("x", N, 1).slot(0),
        graph.buffer::<u32>("y", N),
    );
    let first = graph.param::<u32>("first");
    // SAFETY: the kernel stays within the N elements of x.
    unsafe {
        graph.launch(
            "fast writer",
            &programs.ramp_kernel,
            N,
            (x.write(), first, N as u32),
        )
    };
    graph.dispatch(
        "slow reader",
        &programs.gather_shader,
        N,
        (x.read(), y.write(), 0u32, ROUNDS),
    );
    let (result, pipeline) = (graph.output(y), graph.compile_with(crossing())?);
    assert_crosses(&pipeline);
    for run in pipeline
        .stream((0..8).map(|run| first.set(1000 * run)))
        .depth(2)
    {
        let (run, mut expected) = (run?, vec![0; N]);
        gather(
            &stirred(N, 1000 * run.number() as u32, []),
            &mut expected,
            0,
            ROUNDS,
        );
        assert_eq!(run.view(result)?, expected);
    }
    Ok(())
}

fn seven_layers_through_three_slots(gpu: &Gpu) -> Result<()> {
    const N: usize = 50_000;
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let (weights, x) = (
        graph.ring::<u32>("weights", N, 3),
        programs.ramped(&mut graph, "x", N, 0),
    );
    // Even layers are pinned, and odd ones are made anew each run.
    let first_of = |layer: usize, run: u64| (100 * layer as u64 + run * (layer as u64 % 2)) as u32;
    for layer in 0..7 {
        let slot = weights.slot(layer);
        if layer % 2 == 0 {
            let mut pinned = gpu.pinned(N)?;
            ramp(&mut pinned, first_of(layer, 0));
            graph.upload_pinned(format!("load {layer}"), slot, pinned.freeze());
        } else {
            graph.upload(format!("load {layer}"), slot, move |context, slot| {
                Ok(ramp(slot, first_of(layer, context.run())))
            });
        }
        programs.fold_in_kernel(&mut graph, slot, x);
    }
    let (result, pipeline) = (graph.output(x), graph.compile_with(crossing())?);
    assert_crosses(&pipeline);
    for run in pipeline.stream([(); 12]).depth(4) {
        let (run, mut expected) = (run?, stirred(N, 0, []));
        (0..7).for_each(|layer| {
            fold(
                &stirred(N, first_of(layer, run.number()), []),
                &mut expected,
            )
        });
        assert!(run.view(result)? == expected, "run {}", run.number());
    }
    Ok(())
}

fn odd_sized_buffers_with_guard_bytes(gpu: &Gpu) -> Result<()> {
    const GUARD: u8 = 0xa5;
    let increment = Kernel::cuda_c(include_str!("programs/kinds.cu"), "increment");
    let increment =
        gpu.kernel(increment.twin(|x: &mut [u8], _: u32| x.iter_mut().for_each(|x| *x += 1)))?;
    let bytes = |len: usize| (0..len).map(move |i| (i * 7 + len) as u8 % 100);
    let mut graph = gpu.graph();
    let whole = graph.buffer::<u8>("whole", 64);
    graph.fill("guards", whole, u32::from_ne_bytes([GUARD; 4]));
    let (mut expected, mut alone) = (vec![GUARD; 64], Vec::new());
    for range in [3..4, 9..22, 31..38] {
        let own = graph.buffer::<u8>("own", range.len());
        for x in [whole.slice(range.clone()), own] {
            graph.upload("load", x, move |_, x| {
                Ok(x.copy_from_slice(&Vec::from_iter(bytes(x.len()))))
            });
            // SAFETY: the kernel stays within the length that it is given.
            unsafe {
                graph.launch(
                    "increment",
                    &increment,
                    x.len(),
                    (x.update(), x.len() as u32),
                )
            };
        }
        expected.splice(range.clone(), bytes(range.len()).map(|byte| byte + 1));
        alone.push((graph.output(own), range));
    }
    let (result, pipeline) = (
        graph.output(whole),
        graph.compile_with(crossing().alias(false))?,
    );
    assert_crosses(&pipeline);
    let run = pipeline.submit(())?;
    assert_eq!(run.read(result)?, expected);
    for (result, range) in alone {
        assert_eq!(run.read(result)?, expected[range]);
    }
    Ok(())
}

fn persistent_buffers_order_runs_across_pipelines(gpu: &Gpu) -> Result<()> {
    const N: usize = 1000;
    let (programs, state) = (
        Programs::new(gpu)?,
        gpu.persistent_from("state", &stirred(N, 0, []))?,
    );
    let stirring = |value: u32| {
        let mut graph = gpu.graph();
        let x = graph.import(&state);
        match value {
            0 => drop(programs.stir_in_shader(&mut graph, x, value)),
            1 => drop(programs.stir_in_kernel(&mut graph, x, value).id()),
            _ => drop(
                graph
                    .host("host", x.update(), move |_, x| Ok(stir(x, value)))
                    .id(),
            ),
        }
        graph.compile()
    };
    let pipelines = [stirring(0)?, stirring(1)?, stirring(2)?];
    let mut random = fastrand::Rng::with_seed(1);
    let order: Vec<_> = (0..60).map(|_| random.u32(0..3)).collect();
    for &value in &order {
        pipelines[value as usize].submit(())?;
    }
    assert_eq!(state.read(..)?, stirred(N, 0, order));
    Ok(())
}

fn ranges_of_one_buffer_go_to_different_lanes(gpu: &Gpu) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let x = programs.ramped(&mut graph, "x", 256, 0);
    programs.stir_in_kernel(&mut graph, x.slice(..100), 1);
    programs.stir_in_shader(&mut graph, x.slice(128..192), 2);
    graph.host("host", x.slice(90..130).update(), |_, x| Ok(stir(x, 3)));
    graph.copy("copy", x.slice(95..105), x.slice(246..));
    let (result, pipeline) = (graph.output(x), graph.compile_with(crossing())?);

    let mut expected = stirred(256, 0, []);
    for (range, value) in [(0..100, 1), (128..192, 2), (90..130, 3)] {
        stir(&mut expected[range], value);
    }
    expected.copy_within(95..105, 246);
    assert_eq!(pipeline.submit(())?.read(result)?, expected);
    Ok(())
}

/// Fills a buffer with each of `words` in turn, with no barrier between them.
fn filled(gpu: &Gpu, words: &'static [u32]) -> Result<Vec<u32>> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let x = graph.buffer::<u32>("x", 8);
    graph.vulkan("fill", x.write(), move |vulkan, x| {
        for &word in words {
            // SAFETY: the commands write only what the step declared.
            unsafe { vulkan.commands().fill_buffer(&x.subbuffer()?, word)? };
        }
        Ok(())
    });
    programs.stir_in_kernel(&mut graph, x, 1);
    let result = graph.output(x);
    graph.compile_with(crossing())?.submit(())?.read(result)
}

fn a_vulkan_closure_records_commands(gpu: &Gpu) -> Result<()> {
    assert_eq!(filled(gpu, &[5])?, [16; 8]);
    Ok(())
}

/// The control for every other test: validation sees a hazard, and the hazard fails the wait.
#[test]
fn synchronisation_validation_reports_a_missing_barrier() -> Result<()> {
    let gpu = Gpu::builder().software().validate(true).open()?;
    refused(filled(&gpu, &[4, 5]), &["SYNC-HAZARD-WRITE-AFTER-WRITE"]);
    Ok(())
}
