//! Writing a trace in the Trace Event format, which Perfetto and Chrome open.

use std::collections::{BTreeMap, HashMap};

use crosswire_scheduler::Lane;
use serde_json::{Value, json};

use super::recording::{Recording, Track};

/// A span's row, and its start and end in microseconds.
type Placed = (usize, f64, f64);

/// Rows in each track's range of thread numbers.
const ROWS: usize = 10_000;

fn describe(track: Track) -> (usize, &'static str) {
    match track {
        Track::Runs => (1, "runs"),
        Track::Held => (2, "held"),
        Track::Lane(Lane::Host) => (3, "host"),
        Track::Lane(Lane::TransferA) => (4, "transfer A"),
        Track::Lane(Lane::Vulkan) => (6, "Vulkan"),
        Track::Lane(Lane::Cuda) => (7, "CUDA"),
        Track::Lane(Lane::TransferB) => (5, "transfer B"),
    }
}

pub(crate) fn write(recording: &Recording) -> String {
    // The executor takes the log's lock under its own, so no driver is called while it is held.
    let log = std::mem::take(&mut *recording.log.lock());
    let micros = |moment| {
        Some(
            recording
                .resolve(moment)?
                .saturating_duration_since(recording.start)
                .as_secs_f64()
                * 1e6,
        )
    };
    let mut timed: Vec<_> = (log.spans.iter().enumerate())
        .filter_map(|(index, span)| Some((micros(&span.from)?, micros(&span.to)?, index)))
        .collect();
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));

    // Spans on one row must not overlap, so a track has as many rows as it has spans at once.
    let mut rows = BTreeMap::<Track, Vec<f64>>::new();
    let mut placed: Vec<Option<Placed>> = vec![None; log.spans.len()];
    let mut events =
        vec![json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "Crosswire"}})];
    for (from, to, index) in timed {
        let (span, to) = (&log.spans[index], to.max(from));
        let ((number, track), ends) = (describe(span.track), rows.entry(span.track).or_default());
        let row = ends
            .iter()
            .position(|&end| end <= from)
            .unwrap_or(ends.len().min(ROWS - 1));
        let tid = number * ROWS + row;
        if row == ends.len() {
            ends.push(to);
            events.push(json!({"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": {"name": track}}));
        }
        ends[row] = to;
        placed[index] = Some((tid, from, to));
        events.push(json!({
            "ph": "X", "pid": 1, "tid": tid, "cat": track, "name": span.name,
            "ts": from, "dur": to - from, "args": {"run": span.run},
        }));
    }

    let key = |signal: &crosswire_scheduler::Issued| (signal.lane(), signal.value());
    let last_span: HashMap<_, _> = log
        .submitted
        .iter()
        .map(|one| (key(&one.signal), one.spans.end - 1))
        .collect();
    let edges = log
        .submitted
        .iter()
        .flat_map(|one| one.waits.iter().map(move |wait| (wait, one.spans.start)));
    let edges = edges
        .filter_map(|(wait, to)| Some((wait, placed[*last_span.get(&key(wait))?]?, placed[to]?)));
    for (id, (wait, from, to)) in edges.enumerate() {
        let name = format!("{} timeline at {}", wait.lane(), wait.value());
        // An arrow's ends attach to the spans that enclose them.
        let end = |phase: &str, (tid, start, end): Placed| -> Value {
            json!({"ph": phase, "bp": "e", "pid": 1, "tid": tid, "cat": "semaphore", "name": name, "id": id, "ts": start.midpoint(end)})
        };
        events.extend([end("s", from), end("f", to)]);
    }
    json!({"displayTimeUnit": "ns", "traceEvents": events}).to_string()
}
