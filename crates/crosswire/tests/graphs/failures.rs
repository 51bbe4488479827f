//! Errors, panics, dropped gates and time-outs: each names its step, and leaves the GPU working.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crosswire::{Context, ErrorKind, Gpu, Input, Result, StepResult};

use crate::common::*;

const N: usize = 64;
const BRIEF: Duration = Duration::from_millis(50);

on_both_paths!(
    an_error_then_a_panic_at_each_step,
    a_dropped_gate_fails_its_dependants,
    a_failed_write_spoils_a_persistent_buffer_until_it_is_rewritten,
    a_time_out_names_the_step_and_the_run_goes_on,
    dropping_a_pipeline_fails_its_gates,
    dropping_a_stuck_pipeline_returns_at_the_deadline,
    a_closure_may_drop_its_own_pipeline,
    a_step_error_can_be_downcast,
);

/// Which step of a run fails, and whether by panicking.
type Fault = Option<(&'static str, bool)>;

fn failing(
    fault: Input<Fault>,
    label: &'static str,
) -> impl Fn(&Context<'_>) -> StepResult + Copy + use<> {
    move |context| match *context.input(fault)? {
        Some((at, true)) if at == label => panic!("planted panic"),
        Some((at, false)) if at == label => Err("planted error".into()),
        _ => Ok(()),
    }
}

const CLOSURES: [&str; 6] = [
    "load",
    "closure 1",
    "record",
    "between",
    "closure 4",
    "save",
];

fn an_error_then_a_panic_at_each_step(gpu: &Gpu) -> Result<()> {
    let programs = Programs::new(gpu)?;
    (CLOSURES.into_iter()).try_for_each(|label| an_error_then_a_panic_at(gpu, &programs, label))
}

fn an_error_then_a_panic_at(gpu: &Gpu, programs: &Programs, label: &'static str) -> Result<()> {
    let mut graph = gpu.graph();
    let fault = graph.input::<Fault>("fault");
    let [load, first, record, between, second, save] = CLOSURES.map(|label| failing(fault, label));
    // A ring, so that each run's steps wait for the last run's.
    let x = graph.ring::<u32>("x", N, 1).slot(0);
    graph.upload("load", x, move |context, x| {
        load(context).map(|()| ramp(x, 0))
    });
    programs.stir_in_closure(&mut graph, x, 1, first);
    graph.vulkan("record", x.update(), move |vulkan, _| record(vulkan));
    programs.stir_in_shader(&mut graph, x, 2);
    graph.host("between", x.update(), move |context, x| {
        between(context).map(|()| stir(x, 3))
    });
    programs.stir_in_closure(&mut graph, x, 4, second);
    let saved = Arc::new(AtomicU32::new(0));
    let counter = saved.clone();
    graph.download("save", x, move |context, _| {
        save(context).map(|()| _ = counter.fetch_add(1, SeqCst))
    });
    let result = graph.output(x);
    let pipeline = graph.compile_with(crossing())?;
    assert_crosses(&pipeline);

    for (good_runs, panics, cause) in [
        (1, false, "planted error"),
        (2, true, "panicked: planted panic"),
    ] {
        let (bad, good) = (
            pipeline.submit(fault.set(Some((label, panics))))?,
            pipeline.submit(fault.set(None))?,
        );
        let error = refused(bad.wait(), &[label, cause]);
        assert_eq!(
            (error.kind(), error.step()),
            (ErrorKind::StepFailed, Some(label))
        );
        good.wait()?;
        assert_eq!(good.read(result)?, stirred(N, 0, 1..=4));
        assert_eq!(saved.load(SeqCst), good_runs, "a dependant of {label} ran");
    }
    // A drop that only gave up at its deadline would leave the run and the closures behind.
    let last = pipeline.submit(fault.set(Some((label, true))))?;
    drop(pipeline);
    assert!(last.is_done(), "after a panic in {label}");
    assert_eq!(Arc::strong_count(&saved), 1, "after a panic in {label}");
    Ok(())
}

fn a_dropped_gate_fails_its_dependants(gpu: &Gpu) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let (gate, x) = (
        graph.gate("weights"),
        programs.ramped(&mut graph, "x", N, 0),
    );
    programs.stir_in_kernel(&mut graph, x, 1).after(gate);
    let (result, pipeline) = (graph.output(x), graph.compile_with(crossing().max_runs(2))?);

    let run = pipeline.submit(())?;
    drop(run.opener(gate)?);
    assert_eq!(
        refused(run.read(result), &["dropped without being opened"]).step(),
        Some("weights")
    );
    refused(run.open(gate), &["already open, or has an opener"]);
    drop(run);
    let run = pipeline.submit(())?;
    run.open(gate)?;
    assert_eq!(run.read(result)?, stirred(N, 0, [1]));
    Ok(())
}

fn a_failed_write_spoils_a_persistent_buffer_until_it_is_rewritten(gpu: &Gpu) -> Result<()> {
    let programs = Programs::new(gpu)?;
    let state = gpu.persistent_from("state", &stirred(2 * N, 0, []))?;
    let mut graph = gpu.graph();
    let (fault, x) = (
        graph.input::<Fault>("fault"),
        graph.import(&state).slice(..N),
    );
    programs.stir_in_closure(&mut graph, x, 1, failing(fault, "closure 1"));
    let pipeline = graph.compile()?;

    refused(
        pipeline
            .submit(fault.set(Some(("closure 1", false))))?
            .wait(),
        &["planted error"],
    );
    refused(
        pipeline.submit(fault.set(None))?.wait(),
        &["reads \"state\"", "planted error"],
    );
    refused(state.read(..), &["reads \"state\""]);
    assert_eq!(state.read(N..)?, stirred(N, N as u32, []));
    state.write(0, &stirred(N, 7, []))?;
    pipeline.submit(fault.set(None))?.wait()?;
    assert_eq!(state.read(..N)?, stirred(N, 7, [1]));
    Ok(())
}

fn a_time_out_names_the_step_and_the_run_goes_on(gpu: &Gpu) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let (gate, x, latch) = (
        graph.gate("weights"),
        graph.buffer::<u32>("x", N),
        Latch::default(),
    );
    let entered = Latch::default();
    let (waiting, announcing) = (latch.clone(), entered.clone());
    graph
        .upload("slow disk", x, move |_, x| {
            announcing.release();
            waiting.wait().map(|()| ramp(x, 0))
        })
        .after(gate);
    programs.stir_in_kernel(&mut graph, x, 1);
    let (result, pipeline) = (graph.output(x), graph.compile_with(crossing())?);

    let run = pipeline.submit(())?;
    run.set_timeout(BRIEF);
    assert_eq!(
        refused(run.read(result), &["timed out", "\"weights\""]).kind(),
        ErrorKind::TimedOut
    );
    run.open(gate)?;
    entered.wait().unwrap();
    refused(run.wait(), &["timed out", "host step \"slow disk\""]);
    latch.release();
    run.set_timeout(Duration::MAX);
    assert_eq!(run.read(result)?, stirred(N, 0, [1]));
    Ok(())
}

fn dropping_a_pipeline_fails_its_gates(gpu: &Gpu) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let (gate, x) = (graph.gate("never"), programs.ramped(&mut graph, "x", N, 0));
    let (early, captured) = (graph.output(x), Arc::new(()));
    let held = captured.clone();
    programs
        .stir_in_closure(&mut graph, x, 1, move |_| Ok(_ = &held))
        .after(gate);
    let (late, pipeline) = (graph.output(x), graph.compile()?);

    let run = pipeline.submit(())?;
    let opener = run.opener(gate)?;
    drop(pipeline);
    assert_eq!(
        Arc::strong_count(&captured),
        1,
        "the closures outlived their pipeline"
    );
    opener.open();
    assert_eq!(run.read(early)?, stirred(N, 0, []));
    refused(run.read(late), &["\"never\"", "pipeline was dropped"]);
    Ok(())
}

fn dropping_a_stuck_pipeline_returns_at_the_deadline(gpu: &Gpu) -> Result<()> {
    let (latch, mut graph) = (Latch::default(), gpu.graph());
    let (x, waiting) = (graph.buffer::<u32>("x", N), latch.clone());
    graph.upload("stuck", x, move |_, x| waiting.wait().map(|()| ramp(x, 3)));
    let (result, pipeline) = (
        graph.output(x),
        graph.compile_with(crossing().timeout(BRIEF))?,
    );
    let run = pipeline.submit(())?;
    drop(pipeline);
    assert!(!run.is_done());
    // The step's memory is still there when it goes on.
    latch.release();
    run.set_timeout(PATIENCE);
    assert_eq!(run.read(result)?, stirred(N, 3, []));
    Ok(())
}

fn a_closure_may_drop_its_own_pipeline(gpu: &Gpu) -> Result<()> {
    let ((sender, receiver), dropped) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
    let (mut graph, flag) = (gpu.graph(), dropped.clone());
    graph.host("drop", (), move |_, ()| {
        drop::<crosswire::Pipeline>(receiver.recv()?);
        flag.store(true, SeqCst);
        Ok(())
    });
    let pipeline = graph.compile()?;
    let run = pipeline.submit(())?;
    sender.send(pipeline).unwrap();
    run.wait()?;
    assert!(dropped.load(SeqCst));
    Ok(())
}

fn a_step_error_can_be_downcast(gpu: &Gpu) -> Result<()> {
    let mut graph = gpu.graph();
    graph.host("parse", (), |_, ()| Ok(_ = "x".parse::<u32>()?));
    let error = refused(
        graph.compile()?.submit(())?.wait(),
        &["step \"parse\": invalid digit"],
    );
    assert!(error.step_error().unwrap().is::<std::num::ParseIntError>());
    Ok(())
}
