//! Submitting and streaming: inputs, the limit on queued runs, and where user code runs.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread::{self, ThreadId};

use crosswire::{ErrorKind, Gpu, Options, Result};

use crate::common::*;

on_both_paths!(
    the_queue_has_a_limit,
    a_stream_keeps_order_and_takes_inputs_as_it_has_room,
    user_code_never_runs_on_the_submitting_thread,
    threads_share_a_pipeline,
    empty_graphs_and_buffers_run,
);

fn the_queue_has_a_limit(gpu: &Gpu) -> Result<()> {
    let mut graph = gpu.graph();
    let gate = graph.gate("closed");
    let pipeline = graph.compile_with(Options::default().max_runs(2))?;
    let (first, _second) = (pipeline.submit(())?, pipeline.submit(())?);
    assert_eq!(
        refused(pipeline.submit(()), &["already has 2 runs", "max_runs"]).kind(),
        ErrorKind::QueueFull
    );
    first.open(gate)?;
    first.wait()?;
    drop(first);
    assert_eq!(pipeline.submit(())?.number(), 2);
    refused(pipeline.stream([()]).next().unwrap(), &["gates"]);
    Ok(())
}

fn a_stream_keeps_order_and_takes_inputs_as_it_has_room(gpu: &Gpu) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let (text, x) = (graph.input::<String>("text"), graph.buffer::<u32>("x", 4));
    graph.upload("parse", x, move |context, x| {
        Ok(ramp(x, context.input(text)?.parse()?))
    });
    programs.stir_in_kernel(&mut graph, x, 1);
    programs.stir_in_shader(&mut graph, x, 2);
    let (result, pipeline) = (graph.output(x), graph.compile_with(crossing().max_runs(5))?);

    for depth in [1, 4, 100] {
        let taken = AtomicUsize::new(0);
        let inputs = (0..40).map(|i| {
            if i == 7 {
                "seven".into()
            } else {
                i.to_string()
            }
        });
        let inputs = inputs
            .inspect(|_| _ = taken.fetch_add(1, SeqCst))
            .map(|input| text.set(input));
        let mut count = 0;
        for (i, run) in pipeline.stream(inputs).depth(depth).enumerate() {
            assert!(taken.load(SeqCst) <= i + depth.min(5) + 1);
            match i {
                7 => drop(refused(run, &["step \"parse\""])),
                _ => assert_eq!(run?.read(result)?, stirred(4, i as u32, [1, 2])),
            }
            count += 1;
        }
        assert_eq!(count, 40);
    }
    Ok(())
}

/// Says which thread dropped it, after using the `Gpu` as a destructor may.
#[derive(Debug)]
struct Witness(mpsc::Sender<ThreadId>, Gpu);

impl Drop for Witness {
    fn drop(&mut self) {
        drop(
            self.1
                .pinned::<u8>(1)
                .and_then(|_| self.1.graph().compile()),
        );
        self.0.send(thread::current().id()).unwrap();
    }
}

fn user_code_never_runs_on_the_submitting_thread(gpu: &Gpu) -> Result<()> {
    let ((sender, receiver), mut graph) = (mpsc::channel(), gpu.graph());
    let (witness, reporter) = (graph.input::<Witness>("witness"), sender.clone());
    let report = move || Ok(reporter.send(thread::current().id())?);
    let [host, vulkan, cuda, twin] = std::array::from_fn(|_| report.clone());
    graph.host("host", (), move |_, ()| host());
    graph.vulkan("vulkan", (), move |_, ()| vulkan());
    graph
        .cuda("cuda", (), move |_, ()| cuda())
        .twin(move |_, ()| twin());
    let pipeline = graph.compile()?;
    pipeline
        .submit(witness.set(Witness(sender, gpu.clone())))?
        .wait()?;
    for _ in 0..4 {
        assert_ne!(
            receiver.recv_timeout(PATIENCE).unwrap(),
            thread::current().id()
        );
    }
    Ok(())
}

fn threads_share_a_pipeline(gpu: &Gpu) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let (first, x) = (graph.param::<u32>("first"), graph.buffer::<u32>("x", 64));
    graph.dispatch("ramp", &programs.ramp_shader, 64, (x.write(), first, 0u32));
    programs.stir_in_closure(&mut graph, x, 1, |_| Ok(()));
    programs.stir_in_shader(&mut graph, x, 2);
    let (result, pipeline) = (graph.output(x), &graph.compile()?);
    let work = move |thread: u32| {
        (0..30).map(|run| 100 * thread + run).try_for_each(|value| {
            assert_eq!(
                pipeline.submit(first.set(value))?.read(result)?,
                stirred(64, value, [1, 2])
            );
            Ok(())
        })
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..8)
            .map(|thread| scope.spawn(move || work(thread)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}

fn empty_graphs_and_buffers_run(gpu: &Gpu) -> Result<()> {
    gpu.graph().compile()?.submit(())?.wait()?;
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let x = graph.buffer::<u32>("x", 0);
    graph.upload("load", x, |_, x| Ok(assert!(x.is_empty())));
    programs.stir_in_kernel(&mut graph, x, 1);
    let result = graph.output(x);
    let pipeline = graph.compile()?;
    pipeline.submit(())?.wait()?;
    assert_eq!(pipeline.submit(())?.read(result)?, [0u32; 0]);
    assert_eq!(
        gpu.persistent_from::<u32>("none", &[])?.read(..)?,
        [0u32; 0]
    );
    Ok(())
}
