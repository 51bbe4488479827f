//! The optimisations, as a user sees them: fewer crossings, less memory, and closures called less.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crosswire::{Gpu, Options, Result};

use crate::common::*;

const N: usize = 1024;

on_both_paths!(
    sixteen_chains_cross_twice,
    a_chain_of_100_buffers_needs_three_at_most,
    per_run_scalars_and_sizes_stay_right_under_replay,
    a_replayable_vulkan_closure_is_recorded_once,
    steady_state_allocates_nothing,
);

fn sixteen_chains_cross_twice(gpu: &Gpu) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let chain = |chain| {
        let x = programs.ramped(&mut graph, "x", N, chain);
        programs.stir_in_closure(&mut graph, x, 1, |_| Ok(()));
        programs.stir_in_shader(&mut graph, x, 2);
        graph.output(x)
    };
    let results: Vec<_> = (0..16).map(chain).collect();
    let pipeline = graph.compile()?;
    assert_eq!(
        (
            pipeline.plan().crossings(),
            pipeline.plan().semaphore_edges()
        ),
        (2, 2)
    );
    let run = pipeline.submit(())?;
    for (chain, result) in (0..).zip(results) {
        assert_eq!(run.read(result)?, stirred(N, chain, [1, 2]));
    }
    Ok(())
}

fn a_chain_of_100_buffers_needs_three_at_most(gpu: &Gpu) -> Result<()> {
    let (programs, bytes) = (Programs::new(gpu)?, 4 * N as u64);
    for (alias, peak) in [
        (true, bytes..=3 * bytes),
        (false, 100 * bytes..=101 * bytes),
    ] {
        let mut graph = gpu.graph();
        let mut x = programs.ramped(&mut graph, "x", N, 0);
        for link in 1..100 {
            let next = graph.buffer::<u32>(format!("link {link}"), N);
            graph.copy("copy", x, next);
            programs.stir_in_kernel(&mut graph, next, link);
            x = next;
        }
        let (result, pipeline) = (
            graph.output(x),
            graph.compile_with(Options::default().alias(alias))?,
        );
        assert!(
            peak.contains(&pipeline.plan().peak_bytes()),
            "{}",
            pipeline.plan().peak_bytes()
        );
        assert_eq!(pipeline.submit(())?.read(result)?, stirred(N, 0, 1..100));
    }
    Ok(())
}

fn per_run_scalars_and_sizes_stay_right_under_replay(gpu: &Gpu) -> Result<()> {
    let programs = Programs::new(gpu)?;
    for options in [Options::default(), crossing()] {
        let mut graph = gpu.graph();
        let (value, count) = (graph.param::<u32>("value"), graph.size("count", N));
        let x = graph.buffer::<u32>("x", N);
        graph.dispatch("ramp", &programs.ramp_shader, N, (x.write(), value, 0u32));
        programs.stir_in_kernel(&mut graph, x, 1);
        // SAFETY: `submit` keeps the count within the N elements of x.
        unsafe {
            graph.launch(
                "some",
                &programs.stir_kernel,
                count,
                (x.update(), value, count),
            )
        };
        programs.stir_in_kernel(&mut graph, x, 2);
        // The shader has no bound of its own, so its whole workgroups of 64 run.
        graph.dispatch(
            "groups",
            &programs.stir_shader,
            count,
            (x.update(), 3u32, 1u32),
        );
        let (result, pipeline) = (graph.output(x), graph.compile_with(options)?);

        for (first, some) in [
            (1, N),
            (1, N),
            (1, N),
            (2, N),
            (2, 300),
            (3, 0),
            (4, 1),
            (1, N),
        ] {
            let mut expected = stirred(N, first, [1]);
            stir(&mut expected[..some], first);
            stir(&mut expected, 2);
            stir(&mut expected[..some.next_multiple_of(64)], 3);
            assert_eq!(
                pipeline
                    .submit((value.set(first), count.set(some as u32)))?
                    .read(result)?,
                expected
            );
        }
        refused(
            pipeline.submit((value.set(0), count.set(N as u32 + 1))),
            &["\"count\" is 1025", "1024 at most"],
        );
    }
    Ok(())
}

fn counter() -> (Arc<AtomicU32>, impl Fn() -> crosswire::StepResult + Clone) {
    let calls = Arc::new(AtomicU32::new(0));
    (calls.clone(), move || Ok(_ = calls.fetch_add(1, SeqCst)))
}

fn a_replayable_vulkan_closure_is_recorded_once(gpu: &Gpu) -> Result<()> {
    for (replayable, replay, expected) in [(true, true, 1), (false, true, 5), (true, false, 5)] {
        let ((calls, count), mut graph) = (counter(), gpu.graph());
        let step = graph.vulkan("count", (), move |_, ()| count());
        if replayable {
            step.replayable();
        }
        let pipeline = graph.compile_with(Options::default().replay(replay))?;
        (0..5).try_for_each(|_| pipeline.submit(())?.wait())?;
        assert_eq!(calls.load(SeqCst), expected);
    }
    Ok(())
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_replayable_cuda_closure_is_captured_on_its_second_call() -> Result<()> {
    let gpu = hardware();
    let programs = Programs::new(&gpu)?;
    let ([(plain, count_plain), (captured, count_captured)], mut graph) =
        ([counter(), counter()], gpu.graph());
    let x = programs.ramped(&mut graph, "x", N, 0);
    programs.stir_in_closure(&mut graph, x, 1, move |_| count_plain());
    programs.stir_in_kernel(&mut graph, x, 2);
    let step = programs.stir_in_closure(&mut graph, x, 3, move |_| count_captured());
    // SAFETY: the closure holds its kernel, which uses only the view.
    unsafe { step.replayable() };
    let (result, pipeline) = (graph.output(x), graph.compile()?);
    assert_eq!(
        pipeline.plan().inlined(),
        0,
        "a kernel between two closures stays in CUDA"
    );
    for _ in 0..6 {
        let run = pipeline.submit(())?;
        run.wait()?;
        assert_eq!(run.read(result)?, stirred(N, 0, 1..=3));
    }
    assert_eq!((plain.load(SeqCst), captured.load(SeqCst)), (6, 2));
    Ok(())
}

fn steady_state_allocates_nothing(gpu: &Gpu) -> Result<()> {
    // Large enough that each run's buffers are allocations of their own.
    const LARGE: usize = 1_100_000;
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let (gate, x) = (graph.gate("go"), graph.buffer::<u32>("x", LARGE));
    graph.fill("clear", x, 1).after(gate);
    programs.stir_in_kernel(&mut graph, x.slice(..N), 1);
    let pipeline = graph.compile_with(crossing())?;
    let three_at_once = || {
        let runs = [
            pipeline.submit(())?,
            pipeline.submit(())?,
            pipeline.submit(())?,
        ];
        runs.iter().try_for_each(|run| run.open(gate))?;
        runs.iter().try_for_each(crosswire::Run::wait)
    };
    let cold = gpu.memory();
    three_at_once()?;
    let warm = gpu.memory();
    assert_eq!(warm.allocations, cold.allocations + 2);
    (0..10).try_for_each(|_| three_at_once())?;
    assert_eq!(gpu.memory(), warm);
    Ok(())
}
