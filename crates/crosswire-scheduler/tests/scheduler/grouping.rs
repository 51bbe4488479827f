//! Grouping across runs, on a model of a GPU whose APIs take turns. Time is simulated, in µs.

use std::collections::VecDeque;

use crate::table::Work::{Cuda, Vulkan};
use crosswire_scheduler::*;

use crate::graphs::*;
use crate::table::*;

const SWITCH: u64 = 160;
const STEP: u64 = 7;
const RUNS: u64 = 400;

struct Submission {
    waits: Vec<Issued>,
    steps: u64,
    signal: u64,
}

/// Runs shader -> closure -> shader, submitting a run whenever fewer than `in_flight` are
/// unfinished. Returns the time a run, and how many runs each CUDA submission held.
fn model(in_flight: u64) -> (f64, Vec<u64>) {
    let mut issuer = Issuer::<()>::new(&LANES);
    let pipeline = issuer.add_pipeline(chains(1, &[Vulkan, Cuda, Vulkan]).planned().into());
    let mut queues: [VecDeque<Submission>; 4] = Default::default();
    let (mut submitted, mut finished, mut now) = (0, 0, 0);
    let mut current = VULKAN;
    let mut groups = Vec::new();
    while finished < RUNS {
        // The lanes issue between any two submits, so only holding can form a group.
        loop {
            if let Some(mut ticket) = issuer.next(CUDA).or_else(|| issuer.next(VULKAN)) {
                let (lane, waits, steps) = (
                    ticket.lane(),
                    ticket.waits().to_vec(),
                    ticket.parts().len() as u64,
                );
                let signal = ticket.signal(|_| Ok::<_, ()>(())).unwrap().value();
                queues[lane.index()].push_back(Submission {
                    waits,
                    steps,
                    signal,
                });
                groups.extend((lane == CUDA).then_some(steps));
                issuer.finish(ticket, Vec::new());
            } else if submitted < RUNS.min(finished + in_flight) {
                issuer.submit(pipeline, &[]);
                submitted += 1;
            } else {
                break;
            }
        }
        let can_run = |lane: &Lane| {
            let next = queues[lane.index()].front();
            next.is_some_and(|next| {
                next.waits
                    .iter()
                    .all(|wait| issuer.completed(wait.lane()) >= wait.value())
            })
        };
        let lane = [current, VULKAN, CUDA].into_iter().find(can_run);
        let lane = lane.expect("an idle GPU never waits for company");
        let next = queues[lane.index()].pop_front().unwrap();
        now += next.steps * STEP + if lane == current { 0 } else { SWITCH };
        current = lane;
        issuer.progress(lane, next.signal);
        finished += issuer.take_finished().len() as u64;
    }
    (now as f64 / RUNS as f64, groups)
}

#[test]
fn sixteen_runs_in_flight_cross_in_two_groups() {
    let (alone, _) = model(1);
    assert_eq!(alone, (2 * SWITCH + 3 * STEP) as f64);
    let (grouped, groups) = model(16);
    println!("{alone} µs a run alone, {grouped} µs in groups of {groups:?}");
    assert!(alone / grouped > 4.0, "{alone} against {grouped}");
    assert!(
        groups[8..groups.len() - 3].iter().all(|&size| size == 8),
        "{groups:?}"
    );
}
