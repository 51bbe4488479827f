//! Planning and verifying 100,000 steps against 10,000, on the shape of graph that scales worst.

use std::time::Duration;

use anyhow::{Result, ensure};
use crosswire_scheduler::{
    Access, Candidates, Engine, Graph, Lane, Lifetime, Options, Resource, ResourceId, Space, Step,
    plan, verify,
};
use fastrand::Rng;

use crate::{Bench, Ratio, timed};

const SMALL: usize = 10_000;
const LARGE: usize = 100_000;
const MAX_MICROSECONDS: f64 = 2e6;
const MAX_MEGABYTES: u64 = 500;
const BYTES: u64 = 1 << 20;

const LANES: [Lane; 4] = [
    Lane::queue(0, "Vulkan", Engine::Compute),
    Lane::queue(1, "transfer A", Engine::Copy),
    Lane::queue(2, "transfer B", Engine::Copy),
    Lane::stream(3, "CUDA", Engine::Compute),
];
const SHADER: Candidates = Candidates::only(LANES[0]);
const UPLOAD: Candidates = Candidates::only(LANES[1]).or(LANES[2]);
const CLOSURE: Candidates = Candidates::only(LANES[3]);

type Shape = fn(usize) -> Graph;

const SHAPES: [(&str, Shape); 4] = [
    ("chain", chain),
    ("fan_out", fan_out),
    ("ring", ring),
    ("random", random),
];

pub(crate) fn run(bench: &Bench) -> Result<Ratio> {
    let growth = |ratio: &Ratio| ratio.ours / ratio.baseline;
    let mut ratios = Vec::new();
    for (name, shape) in SHAPES {
        let (large, small) = (shape(LARGE), shape(SMALL));
        let ratio = bench
            .part(name)
            .compare(|| compile(&large), || compile(&small))?;
        println!(
            "{name}: {:.1} ms against {:.1} ms, {:.1}x",
            ratio.ours / 1e3,
            ratio.baseline / 1e3,
            growth(&ratio)
        );
        ensure!(ratio.ours < MAX_MICROSECONDS, "{name} takes over 2 s");
        ratios.push(ratio);
    }
    match peak_megabytes() {
        Some(peak) => {
            println!("peak memory of the process, graphs included: {peak} MB");
            ensure!(
                peak < MAX_MEGABYTES,
                "the process took over {MAX_MEGABYTES} MB"
            );
        }
        None => println!("peak memory: this system does not report it"),
    }
    ratios.sort_by(|a, b| growth(b).total_cmp(&growth(a)));
    Ok(ratios[0])
}

fn compile(graph: &Graph) -> Result<Duration> {
    let (time, _plan) = timed(|| {
        let plan = plan(graph, &Options::default())?;
        verify(graph, &plan)?;
        Ok(plan)
    })?;
    Ok(time)
}

fn peak_megabytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let field = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kibibytes: u64 = field.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024 / 1_000_000)
}

fn buffer(graph: &mut Graph, lifetime: Lifetime) -> ResourceId {
    let label = format!("buffer {}", graph.resources.len());
    graph.add_resource(Resource::new(label, BYTES, lifetime, Space::Device))
}

fn push(graph: &mut Graph, lanes: Candidates, accesses: impl IntoIterator<Item = Access>) {
    graph.add_step(Step::new(
        format!("step {}", graph.steps.len()),
        lanes,
        accesses,
    ));
}

/// Appends a step that writes a new buffer, from `source` if there is one. The APIs alternate.
fn derive(graph: &mut Graph, source: Option<ResourceId>) -> ResourceId {
    let target = buffer(graph, Lifetime::Transient);
    let work = if graph.steps.len().is_multiple_of(2) {
        SHADER
    } else {
        CLOSURE
    };
    let read = source.map(|source| Access::read(source, 0..BYTES));
    push(
        graph,
        work,
        read.into_iter().chain([Access::write(target, 0..BYTES)]),
    );
    target
}

fn chain(steps: usize) -> Graph {
    let mut graph = Graph::new(&LANES);
    (0..steps).fold(None, |last, _| Some(derive(&mut graph, last)));
    graph
}

fn fan_out(steps: usize) -> Graph {
    let mut graph = Graph::new(&LANES);
    let source = derive(&mut graph, None);
    for _ in 1..steps {
        derive(&mut graph, Some(source));
    }
    graph
}

/// Layers that stream through three slots.
fn ring(steps: usize) -> Graph {
    let mut graph = Graph::new(&LANES);
    let hidden = buffer(&mut graph, Lifetime::Persistent);
    let slots = [(); 3].map(|()| buffer(&mut graph, Lifetime::Ring));
    for &slot in slots.iter().cycle().take(steps / 2) {
        push(&mut graph, UPLOAD, [Access::write(slot, 0..BYTES)]);
        push(
            &mut graph,
            CLOSURE,
            [
                Access::read(slot, 0..BYTES),
                Access::update(hidden, 0..BYTES),
            ],
        );
    }
    graph
}

/// Each step reads a random range of one of eight buffers and writes one of another, on any lane.
fn random(steps: usize) -> Graph {
    let mut rng = Rng::with_seed(1);
    let mut graph = Graph::new(&LANES);
    let mut buffers = [(); 8].map(|()| buffer(&mut graph, Lifetime::Persistent));
    let works = [
        SHADER,
        CLOSURE,
        CLOSURE.or(LANES[0]),
        UPLOAD,
        LANES[2].into(),
        Lane::HOST.into(),
    ];
    for _ in 0..steps {
        rng.shuffle(&mut buffers);
        let [from, to] = [(); 2].map(|()| {
            let start = rng.u64(..BYTES);
            start..rng.u64(start + 1..=BYTES)
        });
        let work = works[rng.usize(..works.len())];
        push(
            &mut graph,
            work,
            [
                Access::read(buffers[0], from),
                Access::write(buffers[1], to),
            ],
        );
    }
    graph
}
