//! Runs small graphs, and compares what they give.

use crosswire::{Buffer, Gpu, Graph};
use crosswire_layers::{Float, Result};

/// Imports `values`, rounded to `T`.
pub fn constant<T: Float>(gpu: &Gpu, graph: &mut Graph, values: &[f32]) -> Buffer<T> {
    graph.import(
        &gpu.persistent_from("constant", &T::narrowed(values))
            .unwrap(),
    )
}

/// The contents of the buffer that `build` returns. Later runs, which replay the first, must agree.
pub fn evaluate<T: Float>(
    gpu: &Gpu,
    build: impl FnOnce(&mut Graph) -> Result<Buffer<T>>,
) -> Vec<f32> {
    let mut graph = gpu.graph();
    let result = build(&mut graph).unwrap();
    let output = graph.output(result);
    let pipeline = graph.compile().unwrap();
    let run = || pipeline.submit(()).unwrap().read(output).unwrap();
    let first = run();
    for _ in 0..if gpu.is_software() { 1 } else { 3 } {
        assert!(run() == first, "a later run differs from the first");
    }
    T::widened(&first)
}

/// Each value is within `tolerance` of the expected one: relatively above 1, absolutely below.
#[track_caller]
pub fn assert_close(what: &str, found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close, "{what}: element {i} is {found}, not {expected}");
    }
}

/// The result is an error whose message has all the words.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(
        words.iter().all(|word| message.contains(word)),
        "{message:?} lacks one of {words:?}"
    );
}
